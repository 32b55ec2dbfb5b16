#include "topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"
#include "mon_text.h"

struct topo_private {
    uint32_t host_capacity;
    uint32_t device_capacity;
    struct name_table ids;
    struct index_list id_uses;
    struct name_table addresses;
    struct index_list address_devices;
    struct name_table host_names;
    struct index_list name_hosts;
    uint32_t *by_domain;
};

struct topology *topo_create(void)
{
    struct topology *topo = mon_calloc(1, sizeof(*topo));
    topo->private_state = mon_calloc(1, sizeof(*topo->private_state));
    topo->hosts_known = true;
    return topo;
}

void topo_destroy(struct topology *topo)
{
    if (topo == NULL)
        return;
    struct topo_private *state = topo->private_state;
    name_table_free(&state->ids);
    index_list_free(&state->id_uses);
    name_table_free(&state->addresses);
    index_list_free(&state->address_devices);
    name_table_free(&state->host_names);
    index_list_free(&state->name_hosts);
    free(state->by_domain);
    free(state);
    free(topo->hosts);
    free(topo->devices);
    free(topo->domains);
    free(topo);
}

/* The value that @values holds for @name, which starts as @initial. */
static uint32_t *value_of(struct name_table *names, struct index_list *values, const char *name,
                          uint32_t initial)
{
    uint32_t index = name_table_add(names, name);
    if (index == values->count)
        index_list_add(values, initial);
    return &values->items[index];
}

uint32_t topo_add_host(struct topology *topo, const char *address)
{
    struct topo_private *state = topo->private_state;
    LOOKUP_GROW(topo->hosts, state->host_capacity, topo->host_count + 1);
    struct topo_host *host = &topo->hosts[topo->host_count];
    mon_copy_text(host->address, sizeof(host->address), address);
    kit_make_printable(host->address);
    host->first_device = topo->device_count;
    value_of(&state->host_names, &state->name_hosts, address, topo->host_count);
    return topo->host_count++;
}

uint32_t topo_add_device(struct topology *topo, const char *id)
{
    struct topo_private *state = topo->private_state;
    LOOKUP_GROW(topo->devices, state->device_capacity, topo->device_count + 1);
    struct topo_device *device = &topo->devices[topo->device_count];
    device->host = topo->host_count - 1;
    device->domain = TOPO_NONE;
    device->link_id = TOPO_NONE;
    mon_copy_text(device->id, sizeof(device->id), id);
    kit_make_printable(device->id);
    uint32_t use = ++*value_of(&state->ids, &state->id_uses, device->id, 0);
    char label[TOPO_LABEL_SIZE];
    if (use == 1)
        snprintf(label, sizeof(label), "dev%s", device->id);
    else
        snprintf(label, sizeof(label), "dev%s_%u", device->id, use);
    mon_copy_text(device->label, sizeof(device->label), label);
    topo->hosts[device->host].device_count++;
    return topo->device_count++;
}

bool topo_address_is_valid(const char *text)
{
    size_t length = 0;
    for (; text[length] != '\0'; length++) {
        char c = text[length];
        bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (!letter && (c < '0' || c > '9') && strchr(".:_-%/", c) == NULL)
            return false;
    }
    return length > 0 && length < TOPO_ADDRESS_SIZE;
}

bool topo_check_address(const char *text, struct mon_error *err)
{
    return topo_address_is_valid(text) ||
           mon_fail(err, "\"%.80s\" is not an address; expected up to %d letters, digits and .:_-%%/", text,
                    TOPO_ADDRESS_SIZE - 1);
}

bool topo_set_address(struct topology *topo, uint32_t device, const char *ip, struct mon_error *err)
{
    struct topo_private *state = topo->private_state;
    if (!topo_check_address(ip, err))
        return false;
    uint32_t holder = topo_find_device(topo, ip);
    if (holder != TOPO_NONE && holder != device) {
        const struct topo_device *other = &topo->devices[holder];
        return mon_fail(err, "%s is already the address of device %s of %s; each device needs its own", ip,
                        other->id, topo->hosts[other->host].address);
    }
    *value_of(&state->addresses, &state->address_devices, ip, device) = device;
    mon_copy_text(topo->devices[device].ip, TOPO_ADDRESS_SIZE, ip);
    return true;
}

static void set_name(char *field, const char *text)
{
    mon_copy_text(field, TOPO_TEXT_SIZE, text != NULL ? text : "");
    kit_make_printable(field);
}

void topo_set_neighbour(struct topology *topo, uint32_t device, const char *tor, const char *switch_name,
                        const char *switch_port)
{
    struct topo_device *entry = &topo->devices[device];
    mon_copy_text(entry->tor, sizeof(entry->tor), tor != NULL && topo_address_is_valid(tor) ? tor : "");
    set_name(entry->switch_name, switch_name);
    set_name(entry->switch_port, switch_port);
}

void topo_set_chassis(struct topology *topo, uint32_t device, const char *chassis)
{
    struct topo_device *entry = &topo->devices[device];
    char printable[TOPO_ADDRESS_SIZE];
    mon_copy_text(printable, sizeof(printable), chassis);
    kit_make_printable(printable);
    if (entry->chassis[0] != '\0' && strcmp(entry->chassis, printable) != 0)
        entry->moved_revision = topo->revision + 1;
    mon_copy_text(entry->chassis, sizeof(entry->chassis), printable);
}

void topo_copy_neighbour(struct topology *topo, uint32_t device, const struct topo_device *other)
{
    topo_set_neighbour(topo, device, other->tor, other->switch_name, other->switch_port);
    topo_set_chassis(topo, device, other->chassis);
}

bool topo_same_neighbour(const struct topo_device *a, const struct topo_device *b)
{
    return strcmp(a->tor, b->tor) == 0 && strcmp(a->chassis, b->chassis) == 0 &&
           strcmp(a->switch_name, b->switch_name) == 0 && strcmp(a->switch_port, b->switch_port) == 0;
}

/* The switch of a device, and the device of that switch with the lowest management address. */
struct placing {
    uint32_t switch_index;
    const struct topo_device *first;
};

/* Files that are older than the chassis still tell switches of one address apart by name, if all have one. */
static struct placing *place_devices(const struct topology *topo)
{
    struct placing *placings = mon_calloc(topo->device_count, sizeof(*placings));
    struct index_list firsts = {0};
    struct name_table switches = {0};
    bool all_named = true;
    struct name_table by_address = {0}; /* switches that some device knows with no chassis */
    for (uint32_t i = 0; i < topo->device_count; i++) {
        all_named &= topo->devices[i].tor[0] == '\0' || topo->devices[i].switch_name[0] != '\0';
        if (topo->devices[i].chassis[0] == '\0')
            name_table_add(&by_address, topo->devices[i].tor);
    }
    for (uint32_t i = 0; i < topo->device_count; i++) {
        const struct topo_device *device = &topo->devices[i];
        char name[TOPO_ADDRESS_SIZE + TOPO_TEXT_SIZE + 1];
        if (device->tor[0] == '\0' || device->ip[0] == '\0')
            snprintf(name, sizeof(name), "\n%u", i);
        else if (name_table_find(&by_address, device->tor) == LOOKUP_NONE)
            snprintf(name, sizeof(name), "\t%s", device->chassis);
        else
            snprintf(name, sizeof(name), "%s %s", device->tor, all_named ? device->switch_name : "");
        uint32_t *first = value_of(&switches, &firsts, name, i);
        *first = strcmp(device->tor, topo->devices[*first].tor) < 0 ? i : *first;
        placings[i].switch_index = (uint32_t)(first - firsts.items);
    }
    for (uint32_t i = 0; i < topo->device_count; i++)
        placings[i].first = &topo->devices[firsts.items[placings[i].switch_index]];
    name_table_free(&switches);
    name_table_free(&by_address);
    index_list_free(&firsts);
    return placings;
}

static int compare_by_domain(const void *left, const void *right, void *placings)
{
    uint32_t i = *(const uint32_t *)left;
    uint32_t j = *(const uint32_t *)right;
    const struct topo_device *a = ((const struct placing *)placings)[i].first;
    const struct topo_device *b = ((const struct placing *)placings)[j].first;
    int order = (a->tor[0] == '\0') - (b->tor[0] == '\0');
    if (order == 0)
        order = a->tor[0] != '\0' ? strcmp(a->tor, b->tor) : strcmp(a->ip, b->ip);
    return order != 0 ? order : a != b ? (a > b) - (a < b) : (i > j) - (i < j);
}

void topo_group(struct topology *topo)
{
    struct topo_private *state = topo->private_state;
    uint32_t *order = state->by_domain = mon_realloc(state->by_domain, topo->device_count, sizeof(*order));
    topo->discovered_count = 0;
    for (uint32_t i = 0; i < topo->device_count; i++) {
        topo->devices[i].domain = TOPO_NONE;
        topo->devices[i].link_id = TOPO_NONE;
        if (topo->devices[i].ip[0] != '\0')
            order[topo->discovered_count++] = i;
    }
    struct placing *placings = place_devices(topo);
    qsort_r(order, topo->discovered_count, sizeof(*order), compare_by_domain, placings);

    topo->domains = mon_realloc(topo->domains, topo->discovered_count, sizeof(*topo->domains));
    topo->domain_count = 0;
    topo->link_count = 0;
    struct topo_domain *domain = NULL;
    for (uint32_t i = 0; i < topo->discovered_count; i++) {
        struct topo_device *device = &topo->devices[order[i]];
        if (domain == NULL || placings[order[i]].first != placings[order[i - 1]].first) {
            domain = &topo->domains[topo->domain_count];
            *domain = (struct topo_domain){.tor = placings[order[i]].first->tor, .devices = &order[i]};
            snprintf(domain->name, sizeof(domain->name), "TOPO[0,%u]", topo->domain_count++);
        }
        domain->device_count++;
        device->domain = topo->domain_count - 1;
        if (device->tor[0] != '\0')
            device->link_id = topo->link_count++;
    }
    free(placings);
    topo->complete = topo->discovered_count == topo->device_count;
    topo->revision++;
}

uint32_t topo_find_device(const struct topology *topo, const char *ip)
{
    const struct topo_private *state = topo->private_state;
    uint32_t index = name_table_find(&state->addresses, ip);
    if (index == LOOKUP_NONE)
        return TOPO_NONE;
    /* The table also remembers addresses that a device has given up. */
    uint32_t device = state->address_devices.items[index];
    return strcmp(topo->devices[device].ip, ip) == 0 ? device : TOPO_NONE;
}

uint32_t topo_find_host(const struct topology *topo, const char *address)
{
    uint32_t index = name_table_find(&topo->private_state->host_names, address);
    return index == LOOKUP_NONE ? TOPO_NONE : topo->private_state->name_hosts.items[index];
}

uint32_t topo_find_host_device(const struct topology *topo, uint32_t host, const char *id)
{
    for (uint32_t i = 0; host < topo->host_count && i < topo->hosts[host].device_count; i++) {
        if (strcmp(topo->devices[topo->hosts[host].first_device + i].id, id) == 0)
            return topo->hosts[host].first_device + i;
    }
    return TOPO_NONE;
}
