#include "diag_port.h"

#include <stdlib.h>

#include "kit_endpoint.h"

static void free_port(struct diag_port *port)
{
    diag_udp_free(port->udp);
    if (port->queue != 0)
        port->plugin->diag->close(port->endpoint);
    diag_lldp_destroy(&port->lldp);
    pthread_mutex_destroy(&port->open_lock);
    pthread_mutex_destroy(&port->probe_lock);
    pthread_mutex_destroy(&port->send_lock);
    free(port);
}

static void release(struct kit_endpoint_state *state)
{
    const struct kit_diag_backend *backend = state->runtime->plugin->diag;

    if (backend->stop_responder != NULL)
        backend->stop_responder(&state->face);
    if (state->diag_port != NULL)
        free_port(state->diag_port);
}

void diag_release_with(struct kit_endpoint *endpoint)
{
    kit_endpoint_state_of(endpoint)->release_diag = release;
}

struct diag_port *diag_port_find(struct kit_endpoint *endpoint)
{
    return kit_endpoint_state_of(endpoint)->diag_port;
}

int32_t diag_port_get(struct kit_endpoint *endpoint, struct diag_port **port)
{
    struct kit_endpoint_state *state = kit_endpoint_state_of(endpoint);
    struct diag_netif netif;

    if ((*port = state->diag_port) != NULL)
        return HCCL_SUCCESS;
    const int32_t result = diag_netif_by_ip(&endpoint->address, &netif);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_port *made = calloc(1, sizeof *made);
    if (made == NULL || (made->udp = diag_udp_new(&netif)) == NULL) {
        free(made);
        return KIT_DIAG_ERROR(HCCL_E_MEMORY, "out of memory");
    }
    made->endpoint = endpoint;
    made->plugin = state->runtime->plugin;
    made->netif = netif;
    diag_lldp_init(&made->lldp);
    pthread_mutex_init(&made->open_lock, NULL);
    pthread_mutex_init(&made->probe_lock, NULL);
    pthread_mutex_init(&made->send_lock, NULL);
    diag_release_with(endpoint);
    if (atomic_compare_exchange_strong(&state->diag_port, port, made))
        *port = made;
    else
        free_port(made); /* another thread was first */
    return HCCL_SUCCESS;
}

int32_t kit_diag_find_interface(const HcommNicDiagDevice *device, CommAddr *address)
{
    struct diag_netif netif;
    const int32_t result = device->name != NULL ? diag_netif_by_name(device->name, &netif)
                                                : diag_netif_by_position(device->id, &netif);
    if (result == HCCL_SUCCESS)
        *address = kit_address_to_comm(&netif.ip);
    return result;
}

int32_t kit_diag_read_interface(struct kit_endpoint *endpoint, HcommNicDiagCounters *counters)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(endpoint, &port);
    return result != HCCL_SUCCESS ? result : diag_netif_counters(&port->netif, counters);
}
