#include "diag_lldp.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    LLDP_ETHERTYPE = 0x88cc,
    MAX_FRAME_BYTES = 9216,
    MAX_FRAMES_PER_READ = 4096,
    TLV_END = 0,
    TLV_CHASSIS = 1,
    TLV_PORT = 2,
    TLV_TTL = 3,
    TLV_PORT_DESCRIPTION = 4,
    TLV_SYSTEM_NAME = 5,
    TLV_MANAGEMENT = 8,
    /* Each ID's network-address subtype follows its MAC subtype. */
    CHASSIS_MAC = 4,
    PORT_MAC = 3,
    IANA_IPV4 = 1,
    IANA_IPV6 = 2,
};

static bool read_address(const uint8_t *bytes, size_t length, struct kit_address *ip)
{
    if (!(length == 5 && bytes[0] == IANA_IPV4) && !(length == 17 && bytes[0] == IANA_IPV6))
        return false;
    CommAddr comm = {.type = length == 5 ? COMM_ADDR_TYPE_IP_V4 : COMM_ADDR_TYPE_IP_V6};
    memcpy(comm.raws, bytes + 1, length - 1);
    return kit_address_from_comm(&comm, ip);
}

static void read_id(const uint8_t *value, size_t length, uint8_t mac_subtype, char *out)
{
    const uint8_t *id = value + 1;
    struct kit_address ip;
    if (value[0] == mac_subtype && length == 7)
        snprintf(out, HCOMM_NIC_DIAG_TEXT_SIZE, "%02x:%02x:%02x:%02x:%02x:%02x", id[0], id[1], id[2], id[3],
                 id[4], id[5]);
    else if (value[0] == mac_subtype + 1 && read_address(id, length - 1, &ip))
        snprintf(out, HCOMM_NIC_DIAG_TEXT_SIZE, "%s", kit_diag_address_text(&ip).text);
    else
        kit_diag_copy_name(out, id, length - 1);
}

/* Some switches give an SNMP index as the ID, and the name as the description. One with spaces is a remark.
 */
static bool names_the_port(const char *id, const uint8_t *description, size_t size)
{
    return id[strspn(id, "0123456789")] == '\0' && size > 0 && memchr(description, ' ', size) == NULL;
}

bool diag_lldp_parse(const uint8_t *bytes, size_t length, HcommNicDiagNeighbor *neighbor, uint16_t *ttl_s)
{
    memset(neighbor, 0, sizeof *neighbor);
    unsigned seen = 0;
    for (size_t at = 0; at + 2 <= length; seen++) {
        const unsigned type = bytes[at] >> 1;
        const size_t size = (size_t)(bytes[at] & 1) << 8 | bytes[at + 1];
        const uint8_t *value = bytes + at + 2;
        if (type == TLV_END)
            break;
        at += 2 + size;
        /* The first three are the chassis, the port and the lifetime, in that order and only there. */
        if (at > length || (seen < TLV_TTL ? type != seen + 1 || size < 2 : type <= TLV_TTL))
            return false;
        struct kit_address ip;
        if (type == TLV_CHASSIS)
            read_id(value, size, CHASSIS_MAC, neighbor->chassis);
        else if (type == TLV_PORT)
            read_id(value, size, PORT_MAC, neighbor->port);
        else if (type == TLV_TTL)
            *ttl_s = (uint16_t)(value[0] << 8 | value[1]);
        else if (type == TLV_PORT_DESCRIPTION && names_the_port(neighbor->port, value, size))
            kit_diag_copy_name(neighbor->port, value, size);
        else if (type == TLV_SYSTEM_NAME)
            kit_diag_copy_name(neighbor->name, value, size);
        else if (type == TLV_MANAGEMENT && neighbor->management.text[0] == '\0' && size > 5 &&
                 value[0] == 5 && read_address(value + 1, 5, &ip))
            neighbor->management = kit_diag_address_text(&ip);
    }
    return seen >= TLV_TTL;
}

void diag_lldp_init(struct diag_lldp *lldp)
{
    *lldp = (struct diag_lldp){.fd = -1};
    pthread_mutex_init(&lldp->lock, NULL);
}

void diag_lldp_destroy(struct diag_lldp *lldp)
{
    if (lldp->fd >= 0)
        close(lldp->fd);
    pthread_mutex_destroy(&lldp->lock);
}

static int32_t cannot_listen(const struct diag_netif *netif)
{
    return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot listen for LLDP on %s: %s%s", netif->name,
                          kit_strerror(errno), errno == EPERM ? "; it needs CAP_NET_RAW" : "");
}

/* Also follows an interface that was removed and made again under the same name. */
static int32_t listen_on(struct diag_lldp *lldp, const struct diag_netif *netif)
{
    const unsigned ifindex = if_nametoindex(netif->name);
    if (ifindex == 0 && errno == ENODEV)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "the interface %s has gone; see `ip link`", netif->name);
    if (ifindex == 0)
        return cannot_listen(netif);
    if (ifindex == lldp->ifindex)
        return HCCL_SUCCESS;
    if (lldp->fd < 0)
        lldp->fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lldp->fd < 0)
        return cannot_listen(netif);
    /* Bound to one EtherType, the socket does not see what this host's own LLDP agent sends. */
    const struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(LLDP_ETHERTYPE), .sll_ifindex = (int)ifindex};
    const struct packet_mreq nearest_bridge = {.mr_ifindex = (int)ifindex,
                                               .mr_type = PACKET_MR_MULTICAST,
                                               .mr_alen = 6,
                                               .mr_address = {0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e}};
    const int on = 1;
    if (setsockopt(lldp->fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) != 0 ||
        bind(lldp->fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        setsockopt(lldp->fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &nearest_bridge, sizeof nearest_bridge) != 0)
        return cannot_listen(netif);
    lldp->ifindex = ifindex;
    return HCCL_SUCCESS;
}

static void remember(struct diag_lldp *lldp, const HcommNicDiagNeighbor *neighbor, int64_t expiry_wall_ns)
{
    struct diag_lldp_entry *entry = lldp->heard;
    bool known = false;
    for (size_t i = 0; i < DIAG_LLDP_MAX_NEIGHBORS && !known; i++) {
        known = strcmp(lldp->heard[i].neighbor.chassis, neighbor->chassis) == 0;
        if (known || lldp->heard[i].last_frame < entry->last_frame)
            entry = &lldp->heard[i];
    }
    lldp->frames++;
    *entry = (struct diag_lldp_entry){*neighbor, expiry_wall_ns, known ? entry->first_frame : lldp->frames,
                                      lldp->frames};
}

/* A switch that has been silent since another was first heard is where the cable used to lead. */
static bool is_current(const struct diag_lldp *lldp, const struct diag_lldp_entry *entry, int64_t now_ns)
{
    for (size_t i = 0; i < DIAG_LLDP_MAX_NEIGHBORS; i++) {
        if (lldp->heard[i].first_frame > entry->last_frame && now_ns < lldp->heard[i].expiry_wall_ns)
            return false;
    }
    return now_ns < entry->expiry_wall_ns;
}

static bool give_next(struct diag_lldp *lldp, HcommNicDiagNeighbor *neighbor)
{
    for (size_t i = 0; i < DIAG_LLDP_MAX_NEIGHBORS; i++) {
        const struct diag_lldp_entry *entry = &lldp->heard[lldp->next++ % DIAG_LLDP_MAX_NEIGHBORS];
        if (is_current(lldp, entry, diag_wall_ns())) {
            *neighbor = entry->neighbor;
            return true;
        }
    }
    return false;
}

static void read_frames(struct diag_lldp *lldp)
{
    for (int i = 0; i < MAX_FRAMES_PER_READ; i++) {
        uint8_t frame[MAX_FRAME_BYTES];
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
        struct iovec part = {frame, sizeof frame};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        const ssize_t length = recvmsg(lldp->fd, &message, 0);
        if (length < 0 && errno == EAGAIN)
            return;
        HcommNicDiagNeighbor heard;
        uint16_t ttl_s = 0;
        const struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
        if (length < 0 || stamp == NULL || !diag_lldp_parse(frame, (size_t)length, &heard, &ttl_s))
            continue;
        struct timespec arrival;
        memcpy(&arrival, CMSG_DATA(stamp), sizeof arrival);
        remember(lldp, &heard, diag_timespec_ns(arrival) + ttl_s * (int64_t)KIT_NS_PER_S);
    }
}

int32_t diag_lldp_neighbor(struct diag_lldp *lldp, const struct diag_netif *netif, uint32_t wait_ms,
                           HcommNicDiagNeighbor *neighbor)
{
    /* Another caller may take the frame that this one waits for. */
    const int recheck_ms = 500;
    const uint64_t deadline_ns = kit_now_ns() + wait_ms * KIT_NS_PER_MS;
    memset(neighbor, 0, sizeof *neighbor);
    if (netif->loopback)
        return HCCL_SUCCESS;
    for (;;) {
        pthread_mutex_lock(&lldp->lock);
        const int32_t result = listen_on(lldp, netif);
        if (result == HCCL_SUCCESS)
            read_frames(lldp);
        const bool known = give_next(lldp, neighbor);
        struct pollfd frames = {.fd = lldp->fd, .events = POLLIN};
        pthread_mutex_unlock(&lldp->lock);
        if (result != HCCL_SUCCESS || known || kit_now_ns() >= deadline_ns)
            return result;
        poll(&frames, 1, kit_diag_ms_until(deadline_ns, recheck_ms));
    }
}
