/* The mock hccn_tool: the real one's queries, layouts, exit statuses and habits, on the fabric model. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mock_config.h"
#include "npu_host.h"

#define USAGE                                                                                        \
    "usage: hccn_tool -i ID -ip -g | -lldp -g | -stat -g | -traceroute reset\n"                      \
    "       hccn_tool -i ID -traceroute -g [-w S] [-m HOPS] [-sport P] [-dport P] [-t DSCP] -d IP\n" \
    "A mock. " NPU_HOST_ENV " chooses the host of the fabric file.\n"

enum status {
    STATUS_GOOD = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_DEVICE = 4,
    STATUS_BUSY = 11,
    STATUS_LINK_DOWN = 22,
};

struct port {
    struct npu_host host;
    uint32_t device;
    int64_t now_ns;
};

static enum status refuse(enum status status, const char *message)
{
    fputs(message, stderr);
    return status;
}

/* The mock's own failure, for the cause in errno. */
static enum status fail(const char *what)
{
    fprintf(stderr, "Execute failed: the mock cannot %s: %s.\n", what, strerror(errno));
    return STATUS_FAILED;
}

static bool read_number(const char *text, uint32_t least, uint32_t most, uint32_t *value)
{
    char *end;
    const unsigned long number = strtoul(text, &end, 10);
    *value = (uint32_t)number;
    return text[0] >= '0' && text[0] <= '9' && *end == '\0' && number >= least && number <= most;
}

static enum status show_address(const struct port *port)
{
    char text[FABRIC_ADDRESS_SIZE];
    printf("ipaddr:%s\nnetmask:255.255.255.0\n",
           fabric_address_text(fabric_device_address(port->host.fabric, port->device), text));
    return STATUS_GOOD;
}

static enum status show_neighbour(const struct port *port)
{
    struct fabric_neighbour neighbour;
    char text[FABRIC_ADDRESS_SIZE];
    if (!fabric_device_up(port->host.fabric, port->device, port->now_ns))
        return refuse(STATUS_LINK_DOWN, "Execute failed: Link status is down.\n");
    if (fabric_neighbour(port->host.fabric, port->device, port->now_ns, &neighbour))
        printf("Chassis ID TLV\n\tMAC: %s\nPort ID TLV\n\tIfname: %s\nTime to Live TLV\n\t120\nSystem Name "
               "TLV\n\t%s\n"
               "System Description TLV\n\tA switch of the fabric model\nwith a second line\n\n"
               "Management Address TLV\n\tIPv4: %s\n\tIfindex: 1\nEnd of LLDPDU TLV\n",
               neighbour.chassis, neighbour.port, neighbour.name,
               fabric_address_text(neighbour.management_address, text));
    putchar('\n');
    return STATUS_GOOD;
}

static void show_pauses(const char *direction, uint64_t total)
{
    const int lossless_priority = 4;
    printf("mac_%s_pfc_pkt_num:%" PRIu64 "\n", direction, total);
    for (int priority = 0; priority < 8; priority++)
        printf("mac_%s_pfc_pri%d_pkt_num:%" PRIu64 "\n", direction, priority,
               priority == lossless_priority ? total : 0);
}

static enum status show_counters(const struct port *port)
{
    const struct fabric_counters counters = fabric_counters(port->host.fabric, port->device, port->now_ns);
    puts("packet statistics:");
    show_pauses("tx", counters.tx_pfc);
    show_pauses("rx", counters.rx_pfc);
    printf("roce_rx_cnp_pkt_num:%" PRIu64 "\nroce_tx_cnp_pkt_num:%" PRIu64 "\n", counters.rx_cnp,
           counters.tx_cnp);
    return STATUS_GOOD;
}

static enum status query(const struct port *port, enum status (*show)(const struct port *))
{
    struct sockaddr_un address;
    const socklen_t length = npu_shared_address(&address, "query", port->device, 0);
    const int turn = socket(AF_UNIX, SOCK_DGRAM, 0);
    enum status status = STATUS_BUSY;
    if (turn < 0)
        return fail("open a socket");
    if (bind(turn, (const struct sockaddr *)&address, length) == 0) {
        npu_sleep_ms(port->host.settings.query_ms);
        status = show(port);
    } else if (errno == EADDRINUSE) {
        puts("hccn_tool is busy, please try again.");
    } else {
        status = fail("bind a socket");
    }
    close(turn);
    return status;
}

/* A file, because on a real device a killed trace stays "running" until it is reset. */
static void marker_path(const struct port *port, char path[PATH_MAX])
{
    const char *folder = getenv("TMPDIR");
    char name[128];
    npu_shared_name(name, sizeof name, "trace", port->device, 0);
    snprintf(path, PATH_MAX, "%s/%s", folder != NULL && folder[0] != '\0' ? folder : "/tmp", name);
}

struct trace {
    uint32_t wait_s, max_hops, src_port, dst_port, dscp, destination;
};

static bool read_trace(char **words, struct trace *trace)
{
    const uint32_t unchosen_port = 30001 + (uint32_t)kit_now_ns() % 30000;
    *trace = (struct trace){.max_hops = 30, .src_port = unchosen_port, .dst_port = unchosen_port};
    const struct {
        const char *flag;
        uint32_t least, most, *value;
    } numbers[] = {{"-w", 1, 60, &trace->wait_s},
                   {"-m", 1, 255, &trace->max_hops},
                   {"-sport", 0, UINT16_MAX, &trace->src_port},
                   {"-dport", 0, UINT16_MAX, &trace->dst_port},
                   {"-t", 0, 63, &trace->dscp}};
    for (; words[0] != NULL; words += 2) {
        if (words[1] == NULL)
            return false;
        bool known = strcmp(words[0], "-d") == 0 && inet_pton(AF_INET, words[1], &trace->destination) == 1;
        for (size_t i = 0; i < sizeof numbers / sizeof numbers[0] && !known; i++)
            known = strcmp(words[0], numbers[i].flag) == 0 &&
                    read_number(words[1], numbers[i].least, numbers[i].most, numbers[i].value);
        if (!known)
            return false;
    }
    trace->destination = ntohl(trace->destination);
    return trace->destination != 0;
}

static void show_hops(const struct port *port, const struct trace *trace)
{
    const struct fabric_flow flow = {port->device, fabric_device_at(port->host.fabric, trace->destination),
                                     (uint16_t)trace->src_port, (uint16_t)trace->dst_port};
    uint32_t hops[FABRIC_MAX_HOPS];
    const uint32_t count =
        flow.destination != FABRIC_NONE ? fabric_trace(port->host.fabric, flow, port->now_ns, hops) : 0;
    char text[FABRIC_ADDRESS_SIZE];
    fabric_address_text(trace->destination, text);
    printf("traceroute to %s (%s), %u hops max, 60 byte packets\n", text, text, trace->max_hops);
    for (uint32_t i = 0; i < trace->max_hops; i++) {
        if (i >= count || hops[i] == 0) {
            printf("%2u  * * *\n", i + 1);
            continue;
        }
        fabric_address_text(hops[i], text);
        printf("%2u  %s (%s)  0.100 ms  0.100 ms  0.100 ms\n", i + 1, text, text);
        if (hops[i] == trace->destination)
            break;
    }
    putchar('\n');
}

static enum status traceroute(const struct port *port, char **words)
{
    char marker[PATH_MAX];
    struct trace trace;
    marker_path(port, marker);
    if (strcmp(words[0], "reset") == 0 && words[1] == NULL) {
        unlink(marker);
        return STATUS_GOOD;
    }
    if (strcmp(words[0], "-g") != 0 || !read_trace(words + 1, &trace))
        return refuse(STATUS_FAILED, USAGE);
    const int fd = open(marker, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 && errno == EEXIST)
        return refuse(STATUS_GOOD, "Traceroute is running, please kill the running process and start a new "
                                   "one.\nCmd execute failed!\n");
    if (fd < 0)
        return fail("write in TMPDIR");
    close(fd);
    npu_sleep_ms(port->host.settings.trace_ms);
    show_hops(port, &trace);
    unlink(marker);
    return STATUS_GOOD;
}

static enum status run(const struct port *port, char **words)
{
    static const struct {
        const char *word;
        enum status (*show)(const struct port *);
    } queries[] = {{"-ip", show_address}, {"-lldp", show_neighbour}, {"-stat", show_counters}};
    if (strcmp(words[0], "-traceroute") == 0)
        return traceroute(port, words + 1);
    for (size_t i = 0; i < sizeof queries / sizeof queries[0]; i++) {
        if (strcmp(words[0], queries[i].word) == 0 && strcmp(words[1], "-g") == 0 && words[2] == NULL)
            return query(port, queries[i].show);
    }
    return refuse(STATUS_FAILED, USAGE);
}

int main(int argc, char **argv)
{
    if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "--version") == 0)) {
        fputs(strcmp(argv[1], "--help") == 0 ? USAGE : "hccn_tool (mock) " HCOMM_NIC_VERSION_STRING "\n",
              stdout);
        return STATUS_GOOD;
    }
    if (argc < 5 || strcmp(argv[1], "-i") != 0)
        return (int)refuse(STATUS_FAILED, USAGE);
    struct port port = {.device = FABRIC_NONE};
    tool_exit_without_memory("mock NPU", STATUS_FAILED);
    if (!npu_host_open(&port.host))
        return STATUS_FAILED;
    uint32_t id;
    if (read_number(argv[2], port.host.settings.first_physical_id, INT32_MAX, &id))
        port.device = npu_device(&port.host, id - port.host.settings.first_physical_id);
    port.now_ns = fabric_now_ns(port.host.fabric);
    const enum status status = port.device != FABRIC_NONE
                                   ? run(&port, argv + 3)
                                   : refuse(STATUS_BAD_DEVICE, "Get invalid device id.\n");
    npu_host_close(&port.host);
    return (int)(fflush(stdout) == 0 ? status : fail("write its answer"));
}
