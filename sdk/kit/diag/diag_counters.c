#include "diag_netif.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_STATISTICS = 1 << 16,
    /* Older kernels write as many as there are by then, whatever the buffer's size. */
    SPARE_STATISTICS = 4096,
};

struct counter_name {
    const char *name;
    HcommNicDiagCounter counter;
};

/* Patterns for `ethtool -S`. Per-priority values are summed. */
static const struct counter_name statistics[] = {
    {"tx_prio[0-7]_pause", HCOMM_NIC_DIAG_TX_PFC}, /* mlx5 */
    {"rx_prio[0-7]_pause", HCOMM_NIC_DIAG_RX_PFC},
    {"mac_tx_pfc_pkt_num", HCOMM_NIC_DIAG_TX_PFC}, /* hns3 */
    {"mac_rx_pfc_pkt_num", HCOMM_NIC_DIAG_RX_PFC},
    {"tx_pfc_frames", HCOMM_NIC_DIAG_TX_PFC}, /* bnxt_en */
    {"rx_pfc_frames", HCOMM_NIC_DIAG_RX_PFC},
    {"tx_priority_[0-7]_xoff.nic", HCOMM_NIC_DIAG_TX_PFC}, /* ice */
    {"rx_priority_[0-7]_xoff.nic", HCOMM_NIC_DIAG_RX_PFC},
};

/* Files in an RDMA port's hw_counters folder. */
static const struct counter_name rdma_files[] = {
    {"np_cnp_sent", HCOMM_NIC_DIAG_TX_CNP},                                            /* mlx5 */
    {"rp_cnp_handled", HCOMM_NIC_DIAG_RX_CNP}, {"tx_cnp_pkts", HCOMM_NIC_DIAG_TX_CNP}, /* bnxt_re */
    {"rx_cnp_pkts", HCOMM_NIC_DIAG_RX_CNP},    {"cnpSent", HCOMM_NIC_DIAG_TX_CNP},     /* irdma */
    {"cnpHandled", HCOMM_NIC_DIAG_RX_CNP},
};

void diag_counters_add_statistic(HcommNicDiagCounters *counters, const char *name, uint64_t value)
{
    for (size_t i = 0; i < sizeof statistics / sizeof statistics[0]; i++) {
        const HcommNicDiagCounter which = statistics[i].counter;
        if (fnmatch(statistics[i].name, name, 0) == 0)
            kit_diag_set_counter(counters, which, counters->values[which] + value);
    }
}

void kit_diag_read_rdma_port(HcommNicDiagCounters *counters, const char *port_folder)
{
    for (size_t i = 0; i < sizeof rdma_files / sizeof rdma_files[0]; i++) {
        char path[PATH_MAX], text[32] = "";
        snprintf(path, sizeof path, "%s/hw_counters/%s", port_folder, rdma_files[i].name);
        const int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            continue;
        uint64_t value;
        if (read(fd, text, sizeof text - 1) > 0 && kit_diag_parse_u64(text, strcspn(text, "\n"), &value))
            kit_diag_set_counter(counters, rdma_files[i].counter, value);
        close(fd);
    }
}

static bool ask_driver(int fd, const struct diag_netif *netif, void *command)
{
    struct ifreq request = {.ifr_data = command};
    memcpy(request.ifr_name, netif->name, sizeof request.ifr_name);
    return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

static void read_statistics(int fd, const struct diag_netif *netif, HcommNicDiagCounters *counters)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    if (!ask_driver(fd, netif, &driver) || driver.n_stats == 0 || driver.n_stats > MAX_STATISTICS)
        return;
    const size_t room = driver.n_stats + SPARE_STATISTICS;
    struct ethtool_gstrings *names = malloc(sizeof *names + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = malloc(sizeof *values + room * sizeof(uint64_t));
    if (names != NULL && values != NULL) {
        *names = (struct ethtool_gstrings){ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats};
        *values = (struct ethtool_stats){ETHTOOL_GSTATS, driver.n_stats};
        const bool read = ask_driver(fd, netif, names) && ask_driver(fd, netif, values) &&
                          names->len == driver.n_stats && values->n_stats == driver.n_stats;
        for (size_t i = 0; read && i < driver.n_stats; i++) {
            char name[ETH_GSTRING_LEN + 1] = "";
            memcpy(name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
            diag_counters_add_statistic(counters, name, values->data[i]);
        }
    }
    free(names);
    free(values);
}

/* Unlike sysfs, this table always belongs to the caller's network namespace. */
static int32_t read_traffic(const struct diag_netif *netif, HcommNicDiagCounters *counters)
{
    static const struct {
        size_t column;
        HcommNicDiagCounter counter;
    } columns[] = {{1, HCOMM_NIC_DIAG_RX_PACKETS}, {2, HCOMM_NIC_DIAG_RX_ERRORS},
                   {3, HCOMM_NIC_DIAG_RX_DROPS},   {9, HCOMM_NIC_DIAG_TX_PACKETS},
                   {10, HCOMM_NIC_DIAG_TX_ERRORS}, {11, HCOMM_NIC_DIAG_TX_DROPS}};
    FILE *table = fopen("/proc/thread-self/net/dev", "re");
    if (table == NULL)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot read /proc/net/dev: %s", kit_strerror(errno));
    const size_t length = strlen(netif->name);
    char line[512], *cursor = NULL;
    while (cursor == NULL && fgets(line, sizeof line, table) != NULL) {
        char *name = line + strspn(line, " ");
        if (strncmp(name, netif->name, length) == 0 && name[length] == ':')
            cursor = name + length + 1;
    }
    fclose(table);
    if (cursor == NULL)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "the interface %s has gone; see `ip link`", netif->name);
    uint64_t values[12];
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++)
        values[i] = strtoull(cursor, &cursor, 10);
    for (size_t i = 0; i < sizeof columns / sizeof columns[0]; i++)
        kit_diag_set_counter(counters, columns[i].counter, values[columns[i].column]);
    return HCCL_SUCCESS;
}

int32_t diag_netif_counters(const struct diag_netif *netif, HcommNicDiagCounters *counters)
{
    *counters = (HcommNicDiagCounters){0};
    const int32_t result = read_traffic(netif, counters);
    if (result != HCCL_SUCCESS)
        return result;
    const int fd = socket(diag_family(&netif->ip), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        read_statistics(fd, netif, counters);
        close(fd);
    }
    char pattern[128];
    glob_t ports = {0};
    snprintf(pattern, sizeof pattern, "/sys/class/net/%s/device/infiniband/*/ports/*", netif->name);
    /* With several ports on one function, nothing here says which is this interface's. */
    if (glob(pattern, 0, NULL, &ports) == 0 && ports.gl_pathc == 1)
        kit_diag_read_rdma_port(counters, ports.gl_pathv[0]);
    globfree(&ports);
    return HCCL_SUCCESS;
}
