#include "inventory.h"

#include <stdlib.h>
#include <string.h>

enum {
    QUERY_DEADLINE_MS = 120000,
    FIRST_BACKOFF_MS = 1000,
    MAX_BACKOFF_MS = 60000,
};

struct entry {
    const char *static_domain;
    bool answered;
    HcommNicDiagNeighbor *heard;
    HcommNicDiagAddress refused; /* an address that the topology would not take */
};

struct inquiry {
    struct inventory *inventory;
    struct cluster_host *host;
    bool in_progress;
    uint8_t slots[RPC_MAX_DEVICES];
    uint64_t due_ms;
    uint32_t backoff_ms;
};

struct inventory {
    struct cluster *cluster;
    uint32_t device_count;
    struct entry *entries;
    struct inquiry *inquiries;
    uint32_t pending;
};

struct inventory *inventory_create(struct cluster *cluster)
{
    const struct config *config = cluster->config;
    const struct topology *topo = cluster->topo;
    struct inventory *inventory = mon_calloc(1, sizeof(*inventory));
    *inventory =
        (struct inventory){cluster, topo->device_count, mon_calloc(topo->device_count, sizeof(struct entry)),
                           mon_calloc(topo->host_count, sizeof(struct inquiry)), 0};
    for (uint32_t i = 0; i < topo->host_count; i++)
        inventory->inquiries[i] = (struct inquiry){
            .inventory = inventory, .host = &cluster->hosts[i], .backoff_ms = FIRST_BACKOFF_MS};
    for (size_t i = 0; i < config->static_device_count; i++) {
        const struct config_static_device *placed = &config->static_devices[i];
        const struct config_host *host = &config->hosts[placed->host];
        uint32_t first = topo->hosts[topo_find_host(topo, host->ip)].first_device;
        for (size_t slot = 0; slot < host->device_count; slot++) {
            if (host->devices[slot] == placed->device)
                inventory->entries[first + slot].static_domain = placed->domain;
        }
    }
    return inventory;
}

void inventory_destroy(struct inventory *inventory)
{
    if (inventory == NULL)
        return;
    for (uint32_t i = 0; i < inventory->device_count; i++)
        free(inventory->entries[i].heard);
    free(inventory->inquiries);
    free(inventory->entries);
    free(inventory);
}

static bool has_new_address(const struct inventory *inventory, uint32_t device)
{
    const struct cluster_device *said = &inventory->cluster->devices[device];
    return said->open && strcmp(said->address.text, inventory->cluster->topo->devices[device].ip) != 0 &&
           strcmp(said->address.text, inventory->entries[device].refused.text) != 0;
}

static void on_neighbours(void *arg, const struct rpc_message *reply)
{
    struct inquiry *inquiry = arg;
    struct inventory *inventory = inquiry->inventory;
    uint32_t first = inventory->cluster->topo->hosts[inquiry->host->index].first_device;
    inquiry->in_progress = false;
    inventory->pending--;
    /* A device that has failed before keeps failing; once is enough to say so. */
    bool all_answered = true;
    for (uint32_t i = 0; reply != NULL && i < reply->count; i++)
        all_answered &= reply->neighbours[i].outcome == RPC_DONE;
    if (inquiry->due_ms == 0 || all_answered)
        cluster_note_problem(inquiry->host, reply);
    inquiry->due_ms = mon_monotonic_ms() + inquiry->backoff_ms;
    inquiry->backoff_ms = inquiry->backoff_ms * 2 < MAX_BACKOFF_MS ? inquiry->backoff_ms * 2 : MAX_BACKOFF_MS;
    for (uint32_t i = 0; reply != NULL && i < reply->count; i++) {
        struct entry *entry = &inventory->entries[first + inquiry->slots[i]];
        entry->answered = true;
        if (reply->neighbours[i].outcome == RPC_DONE) {
            entry->heard = mon_realloc(entry->heard, 1, sizeof(*entry->heard));
            *entry->heard = reply->neighbours[i].neighbour;
        }
    }
}

static void ask_host(struct inventory *inventory, struct inquiry *inquiry, uint32_t wait_ms, uint64_t now_ms)
{
    const struct cluster *cluster = inventory->cluster;
    const struct topo_host *host = &cluster->topo->hosts[inquiry->host->index];
    uint32_t count = 0;
    bool fresh = false;
    for (uint32_t slot = 0; slot < host->device_count; slot++) {
        uint32_t device = host->first_device + slot;
        struct entry *entry = &inventory->entries[device];
        const struct topo_device *known = &cluster->topo->devices[device];
        bool moved = has_new_address(inventory, device);
        bool placed = cluster->devices[device].open && known->ip[0] != '\0';
        if (entry->answered || !(moved || (placed && now_ms >= inquiry->due_ms)))
            continue;
        entry->answered = entry->static_domain != NULL || !cluster_has(cluster, HCOMM_NIC_DIAG_HAS_NEIGHBOR);
        if (!entry->answered)
            inquiry->slots[count++] = (uint8_t)slot;
        fresh |= moved;
    }
    if (count == 0)
        return;
    struct rpc_message request =
        cluster_request(cluster, RPC_NEIGHBOURS, (uint64_t)wait_ms + QUERY_DEADLINE_MS);
    request.work.patience_ms = fresh ? wait_ms : 0;
    request.count = count;
    request.tasks = mon_calloc(count, sizeof(*request.tasks));
    for (uint32_t i = 0; i < count; i++)
        request.tasks[i].device = inquiry->slots[i];
    if (fresh)
        inquiry->backoff_ms = FIRST_BACKOFF_MS;
    inquiry->in_progress = true;
    inventory->pending++;
    rpc_client_call(inquiry->host->client, &request, on_neighbours, inquiry);
    free(request.tasks);
}

const uint32_t *inventory_ask(struct inventory *inventory, uint32_t wait_ms)
{
    uint64_t now_ms = mon_monotonic_ms();
    for (uint32_t i = 0; i < inventory->cluster->topo->host_count; i++) {
        struct inquiry *inquiry = &inventory->inquiries[i];
        if (inquiry->host->ready && !inquiry->in_progress)
            ask_host(inventory, inquiry, wait_ms, now_ms);
    }
    return &inventory->pending;
}

void inventory_ask_soon(struct inventory *inventory, uint32_t host)
{
    inventory->inquiries[host].due_ms = 1;
    inventory->inquiries[host].backoff_ms = FIRST_BACKOFF_MS;
}

void inventory_skip_neighbours(struct inventory *inventory)
{
    for (uint32_t i = 0; i < inventory->device_count; i++)
        inventory->entries[i].answered = true;
}

/* Returns whether the device has a new address or a new neighbour. */
static bool apply_entry(struct inventory *inventory, uint32_t device, bool *adopted)
{
    struct topology *topo = inventory->cluster->topo;
    const struct topo_device *known = &topo->devices[device];
    const HcommNicDiagAddress *address = &inventory->cluster->devices[device].address;
    struct entry *entry = &inventory->entries[device];
    struct mon_error err;
    bool moved = has_new_address(inventory, device);
    if (moved && !topo_set_address(topo, device, address->text, &err)) {
        mon_log_warning("%s: device %s is left out: %s", topo->hosts[known->host].address, known->id,
                        err.text);
        entry->refused = *address;
        return false;
    }
    struct topo_device before = *known;
    const HcommNicDiagNeighbor *heard = entry->heard;
    if (entry->static_domain != NULL) {
        topo_set_neighbour(topo, device, entry->static_domain, NULL, NULL);
        topo_set_chassis(topo, device, "");
    } else if (heard != NULL &&
               (heard->management.text[0] != '\0' || heard->chassis[0] != '\0' || before.tor[0] == '\0')) {
        topo_set_neighbour(topo, device,
                           heard->management.text[0] != '\0' ? heard->management.text : heard->chassis,
                           heard->name, heard->port);
        topo_set_chassis(topo, device, heard->chassis);
    }
    if (before.tor[0] != '\0' &&
        (strcmp(before.switch_port, known->switch_port) != 0 || known->moved_revision > topo->revision))
        mon_log_warning("%s: device %s has moved from %s %s to %s %s", topo->hosts[known->host].address,
                        known->id, before.switch_name, before.switch_port, known->switch_name,
                        known->switch_port);
    *adopted = moved || (before.tor[0] == '\0' && known->tor[0] != '\0');
    return moved || !topo_same_neighbour(&before, known);
}

bool inventory_apply(struct inventory *inventory, bool announce)
{
    struct topology *topo = inventory->cluster->topo;
    bool changed = false;
    for (uint32_t i = 0; i < inventory->device_count; i++) {
        struct entry *entry = &inventory->entries[i];
        const struct topo_device *device = &topo->devices[i];
        bool adopted = false;
        if (entry->answered && apply_entry(inventory, i, &adopted)) {
            changed = true;
            if (announce && adopted)
                mon_log_info("%s: adopted device %s, at %s under %s", topo->hosts[device->host].address,
                             device->id, device->ip,
                             device->tor[0] != '\0' ? device->tor : "an unknown switch");
        }
        free(entry->heard);
        entry->heard = NULL;
        entry->answered = false;
    }
    if (changed)
        topo_group(topo);
    return changed;
}
