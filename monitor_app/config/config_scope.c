/* Which devices are probed, and the switches that the file puts them under. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config_private.h"

static const char device_forms[] = "device ids from 0 to 4095, as in [0, 1] or \"0-7\"";

struct device_list {
    uint32_t ids[CONFIG_MAX_HOST_DEVICES];
    size_t count;
};

static bool add_range(struct config_reader *reader, const char *where, struct device_list *list,
                      uint32_t first, uint32_t last)
{
    if (first > last)
        return reader_fail(reader, "%s: the range %u to %u runs backwards", where, first, last);
    for (uint32_t id = first; id <= last; id++) {
        for (size_t i = 0; i < list->count; i++) {
            if (list->ids[i] == id)
                return reader_fail(reader, "%s: device %u is listed twice", where, id);
        }
        if (list->count == CONFIG_MAX_HOST_DEVICES)
            return reader_fail(reader, "%s: more than the limit of %d devices on a host", where,
                               CONFIG_MAX_HOST_DEVICES);
        list->ids[list->count++] = id;
    }
    return true;
}

static bool scan_id(const char **text, uint32_t *id)
{
    const char *at = *text + strspn(*text, " \t");
    const char *start = at;
    for (*id = 0; *at >= '0' && *at <= '9' && *id <= CONFIG_MAX_DEVICE_ID; at++)
        *id = *id * 10 + (uint32_t)(*at - '0');
    *text = at + strspn(at, " \t");
    return at != start && *id <= CONFIG_MAX_DEVICE_ID;
}

static bool whole_id(const json_t *value, uint32_t *id)
{
    double number = 0;
    if (!tool_as_whole_number(value, &number) || number < 0 || number > CONFIG_MAX_DEVICE_ID)
        return false;
    *id = (uint32_t)number;
    return true;
}

/* One id, or text such as "0-3, 6". */
static bool read_item(struct config_reader *reader, const char *where, const json_t *item,
                      struct device_list *list)
{
    static const char en_dash[] = "\xe2\x80\x93";
    uint32_t first = 0;
    if (whole_id(item, &first))
        return add_range(reader, where, list, first, first);
    const char *text = json_is_string(item) ? json_string_value(item) : "";
    while (scan_id(&text, &first)) {
        uint32_t last = first;
        size_t dash = *text == '-' ? 1 : (strncmp(text, en_dash, 3) == 0 ? 3 : 0);
        text += dash;
        if (dash != 0 && !scan_id(&text, &last))
            break;
        if (!add_range(reader, where, list, first, last))
            return false;
        if (*text == '\0')
            return true;
        if (*text++ != ',')
            break;
    }
    return reader_expected(reader, where, device_forms, item);
}

static bool read_list(struct config_reader *reader, const char *where, const json_t *value,
                      struct device_list *list)
{
    if (json_array_size(value) == 0)
        return read_item(reader, where, value, list);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!read_item(reader, where, json_array_get(value, i), list))
            return false;
    }
    return true;
}

static bool read_devices(struct config_reader *reader, const char *where, const json_t *value,
                         struct device_list *list)
{
    struct forms {
        const json_t *devices;
        const json_t *range;
    } forms = {NULL, NULL};
    static const struct config_key keys[] = {
        {"devices", CONFIG_OTHER, offsetof(struct forms, devices), 0, 0},
        {"device_range", CONFIG_OTHER, offsetof(struct forms, range), 0, 0},
    };
    uint32_t first = 0;
    uint32_t last = 0;
    if (!json_is_object(value))
        return read_list(reader, where, value, list);
    if (!config_read_keys(reader->config, value, where, keys, MON_COUNT(keys), &forms, reader->err))
        return false;
    if ((forms.devices == NULL) == (forms.range == NULL))
        return reader_fail(reader, "%s: expected exactly one of \"devices\" and \"device_range\"", where);
    if (forms.devices != NULL || json_is_string(forms.range))
        return read_list(reader, where, forms.devices != NULL ? forms.devices : forms.range, list);
    if (json_array_size(forms.range) != 2 || !whole_id(json_array_get(forms.range, 0), &first) ||
        !whole_id(json_array_get(forms.range, 1), &last))
        return reader_fail(reader, "%s.device_range: expected [first, last], two ids from 0 to %d", where,
                           CONFIG_MAX_DEVICE_ID);
    return add_range(reader, where, list, first, last);
}

static bool give_devices(struct config_reader *reader, const char *where, const char *name,
                         const struct device_list *list)
{
    size_t index = 0;
    if (!config_host_named(reader, where, name, &index))
        return false;
    struct config_host *host = &reader->config->hosts[index];
    if (host->device_count != 0)
        return reader_fail(reader, "%s: the host %s is in the scope twice", where, host->id);
    for (size_t i = 0; host->interface_count != 0 && i < list->count; i++) {
        if (list->ids[i] >= host->interface_count)
            return reader_fail(reader,
                               "%s: device %u has no name in hosts[%zu].interfaces, whose ids are 0 to %zu",
                               where, list->ids[i], index, host->interface_count - 1);
    }
    if (reader->config->device_count + list->count > CONFIG_MAX_DEVICES)
        return reader_fail(reader, "%s: more than the limit of %d devices in all", where, CONFIG_MAX_DEVICES);
    host->devices = mon_calloc(list->count, sizeof(*host->devices));
    memcpy(host->devices, list->ids, list->count * sizeof(*host->devices));
    host->device_count = list->count;
    reader->config->device_count += list->count;
    return true;
}

static bool read_flat_scope(struct config_reader *reader, const char *section)
{
    json_t *scope = (json_t *)config_lookup(reader->config, section);
    const char *name = NULL;
    json_t *value = NULL;
    if (json_object_size(scope) == 0)
        return reader_expected(reader, section, "an object that gives the devices of each host", scope);
    json_object_foreach(scope, name, value)
    {
        char where[CONFIG_WHERE_BYTES];
        struct device_list list = {.count = 0};
        snprintf(where, sizeof(where), "%s.%s", section, name);
        if (!read_devices(reader, where, value, &list) || !give_devices(reader, where, name, &list))
            return false;
    }
    return true;
}

/* In a legacy file a host holds device ids, other hosts, or both. */
static bool read_legacy_hosts(struct config_reader *reader, json_t *hosts, uint32_t depth)
{
    const char *name = NULL;
    json_t *value = NULL;
    if (depth > CONFIG_MAX_NESTING)
        return reader_fail(reader, "control_topo is nested deeper than the limit of %d", CONFIG_MAX_NESTING);
    if (json_object_size(hosts) == 0)
        return reader_expected(reader, "control_topo", "an object that gives the devices of each host",
                               hosts);
    json_object_foreach(hosts, name, value)
    {
        char where[CONFIG_WHERE_BYTES];
        struct device_list list = {.count = 0};
        snprintf(where, sizeof(where), "control_topo.%s", name);
        if (depth > 0)
            mon_log_warning("%s: %s is nested in another host, but calls are not relayed: the controller "
                            "connects to it directly",
                            reader->config->path, where);
        for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
            json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
            if (json_is_object(item) ? !read_legacy_hosts(reader, item, depth + 1)
                                     : !read_item(reader, where, item, &list))
                return false;
        }
        if (list.count != 0 && !give_devices(reader, where, name, &list))
            return false;
    }
    return true;
}

/* `devices` is NULL for all of the host's. */
static bool add_domain_members(struct config_reader *reader, const char *where, const char *domain,
                               const char *name, const json_t *devices, bool *placed)
{
    struct config *config = reader->config;
    struct device_list list = {.count = 0};
    size_t known_hosts = config->host_count;
    size_t index = 0;
    if (!config_host_named(reader, where, name, &index) ||
        (devices != NULL && !read_devices(reader, where, devices, &list)))
        return false;
    if (index >= known_hosts)
        return reader_fail(reader, "%s: \"%s\" is not a listed host", where, name);
    const struct config_host *host = &config->hosts[index];
    for (size_t slot = 0; slot < host->device_count; slot++) {
        bool member = devices == NULL;
        for (size_t i = 0; i < list.count; i++)
            member |= list.ids[i] == host->devices[slot];
        if (!member)
            continue;
        if (placed[index * CONFIG_MAX_HOST_DEVICES + slot])
            return reader_fail(reader, "%s: device %u of %s is already in a domain", where,
                               host->devices[slot], name);
        placed[index * CONFIG_MAX_HOST_DEVICES + slot] = true;
        config->static_devices[config->static_device_count++] =
            (struct config_static_device){index, host->devices[slot], domain};
    }
    return true;
}

static bool read_domain(struct config_reader *reader, const char *domain, json_t *members, bool *placed)
{
    char where[CONFIG_WHERE_BYTES];
    const char *name = NULL;
    json_t *value = NULL;
    snprintf(where, sizeof(where), "probe.domains.%s", domain);
    size_t length = strspn(domain, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:_-");
    if (length == 0 || domain[length] != '\0' || length > CONFIG_MAX_DOMAIN_BYTES)
        return reader_fail(
            reader, "%s: expected the switch's address, or a name of up to %d letters, digits and .:_-",
            where, CONFIG_MAX_DOMAIN_BYTES);
    if (!json_is_array(members) && !json_is_object(members))
        return reader_expected(reader, where, "a list of hosts, or {HOST: DEVICES}", members);
    for (size_t i = 0; i < json_array_size(members); i++) {
        value = json_array_get(members, i);
        if (!json_is_string(value))
            return reader_expected(reader, where, "a host id", value);
        if (!add_domain_members(reader, where, domain, json_string_value(value), NULL, placed))
            return false;
    }
    json_object_foreach(members, name, value)
    {
        if (!add_domain_members(reader, where, domain, name, value, placed))
            return false;
    }
    return true;
}

static bool read_domains(struct config_reader *reader)
{
    struct config *config = reader->config;
    json_t *domains = (json_t *)config_lookup(config, "probe.domains");
    const char *domain = NULL;
    json_t *members = NULL;
    if (domains == NULL)
        return true;
    if (!json_is_object(domains))
        return reader_expected(reader, "probe.domains", "an object keyed by switch", domains);
    bool *placed = mon_calloc(config->host_count, CONFIG_MAX_HOST_DEVICES * sizeof(*placed));
    bool ok = true;
    config->static_devices = mon_calloc(config->device_count, sizeof(*config->static_devices));
    json_object_foreach(domains, domain, members)
    {
        ok = ok && read_domain(reader, domain, members, placed);
    }
    free(placed);
    return ok;
}

static int by_address(const void *a, const void *b, void *hosts)
{
    const struct config_host *all = hosts;
    return strcmp(all[*(const size_t *)a].ip, all[*(const size_t *)b].ip);
}

bool config_read_scope(struct config_reader *reader)
{
    struct config *config = reader->config;
    bool ok = config->schema == CONFIG_LEGACY
                  ? read_legacy_hosts(reader, config_member(config->root, "control_topo"), 0)
                  : read_flat_scope(reader, config->schema == CONFIG_V2 ? "probe.scope" : "probe_scope");
    if (!ok)
        return false;
    if (config->device_count == 0)
        return reader_fail(reader, "control_topo: expected %s", device_forms);
    config->scope = mon_calloc(config->host_count, sizeof(*config->scope));
    for (size_t i = 0; i < config->host_count; i++) {
        if (config->hosts[i].device_count != 0)
            config->scope[config->scope_count++] = i;
    }
    qsort_r(config->scope, config->scope_count, sizeof(*config->scope), by_address, config->hosts);
    return read_domains(reader);
}
