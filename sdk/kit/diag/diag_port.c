#include "diag_port.h"

#include <stdlib.h>

#include "kit_fork.h"
#include "kit_transport.h"

static pthread_mutex_t ports_lock = PTHREAD_MUTEX_INITIALIZER;
KIT_HOLD_ACROSS_FORK(ports_lock);
static struct diag_port *ports;

static struct diag_port **find(const void *endpoint)
{
    struct diag_port **link = &ports;
    while (*link != NULL && (*link)->endpoint != endpoint)
        link = &(*link)->next;
    return link;
}

static int32_t make(const struct kit_endpoint *endpoint, struct diag_port **out)
{
    const CommAddr address = kit_address_to_comm(&endpoint->address);
    struct diag_ip ip;
    struct diag_netif netif;
    diag_ip_from_comm(&address, &ip);
    const int32_t result = diag_netif_by_ip(&ip, &netif);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_port *port = malloc(sizeof *port);
    struct diag_udp *udp = diag_udp_new(&netif);
    if (port == NULL || udp == NULL) {
        free(port);
        diag_udp_free(udp);
        return DIAG_FAIL(HCCL_E_MEMORY, "out of memory");
    }
    *port = (struct diag_port){.endpoint = endpoint, .netif = netif, .udp = udp};
    diag_lldp_init(&port->lldp);
    pthread_mutex_init(&port->extra_lock, NULL);
    *out = port;
    return HCCL_SUCCESS;
}

int32_t diag_port_get(const void *ctx, const void *argument, struct diag_port **port)
{
    const struct kit_endpoint *endpoint = ctx;
    if (endpoint == NULL || argument == NULL)
        return DIAG_FAIL_NULL();
    pthread_mutex_lock(&ports_lock);
    struct diag_port **link = find(endpoint);
    const int32_t result = *link != NULL ? HCCL_SUCCESS : make(endpoint, link);
    *port = *link;
    pthread_mutex_unlock(&ports_lock);
    return result;
}

void diag_port_release(const void *endpoint, void (*free_extra)(void *extra))
{
    pthread_mutex_lock(&ports_lock);
    struct diag_port **link = find(endpoint), *port = *link;
    if (port != NULL)
        *link = port->next;
    pthread_mutex_unlock(&ports_lock);
    if (port == NULL)
        return;
    diag_udp_free(port->udp);
    if (free_extra != NULL && port->extra != NULL)
        free_extra(port->extra);
    diag_lldp_destroy(&port->lldp);
    pthread_mutex_destroy(&port->extra_lock);
    free(port);
}

int32_t diag_port_address(void *ctx, HcommNicDiagAddress *address)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(ctx, address, &port);
    if (result == HCCL_SUCCESS)
        *address = diag_ip_text(&port->netif.ip);
    return result;
}

int32_t diag_port_neighbor(void *ctx, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(ctx, neighbor, &port);
    return result != HCCL_SUCCESS ? result : diag_lldp_neighbor(&port->lldp, &port->netif, wait_ms, neighbor);
}

int32_t diag_port_counters(void *ctx, HcommNicDiagCounters *counters)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(ctx, counters, &port);
    return result != HCCL_SUCCESS ? result : diag_netif_counters(&port->netif, counters);
}
