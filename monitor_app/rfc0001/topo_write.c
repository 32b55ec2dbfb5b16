/* Writes the four topology files, as upstream lays them out. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "mon_file.h"
#include "topo_files.h"

static void add_members(json_t *object, json_t *members)
{
    json_object_update(object, members);
    json_decref(members);
}

static bool save(const char *path, json_t *root, struct mon_error *err)
{
    char *text = json_dumps(root, JSON_INDENT(2) | JSON_SORT_KEYS);
    json_decref(root);
    bool ok = text != NULL ? mon_write_file(path, text, strlen(text), 0644, err)
                           : mon_fail(err, "cannot write %s: out of memory", path);
    free(text);
    return ok;
}

/* The member @key of @object, made by @make if it is not there yet. */
static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (json_object_get(object, key) == NULL)
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static json_t *file_head(const struct topology *topo)
{
    return json_pack("{s:I,s:I,s:s}", "configured_device_count", (json_int_t)topo->device_count,
                     "discovered_device_count", (json_int_t)topo->discovered_count, "status",
                     topo->complete ? "complete" : "incomplete");
}

static json_t *mesh_file(const struct topology *topo)
{
    json_t *root = file_head(topo);
    json_t *configured = member(root, "configured_devices", json_array);
    json_t *discovered = member(root, "discovered_device_ips", json_array);
    for (uint32_t i = 0; i < topo->device_count; i++) {
        json_array_append_new(configured, json_string(topo->devices[i].label + 3));
        if (topo->devices[i].ip[0] != '\0')
            json_array_append_new(discovered, json_string(topo->devices[i].ip));
    }
    add_members(root, json_pack("{s:{},s:{},s:s}", "mesh_map", "tracert_res_id", "root_mesh", ""));
    return root;
}

/* Adds a mesh and returns its kids. */
static json_t *add_mesh(json_t *root, const char *name, uint32_t level)
{
    json_t *mesh = json_pack("{s:{},s:I,s:s}", "kid_to_link", "level", (json_int_t)level, "name", name);
    json_object_set_new(json_object_get(root, "mesh_map"), name, mesh);
    return json_object_get(mesh, "kid_to_link");
}

bool topo_write_lldp(const char *path, const struct topology *topo, bool keep_partial, struct mon_error *err)
{
    json_t *root = mesh_file(topo);
    for (uint32_t d = 0; (topo->complete || keep_partial) && d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        json_t *kids = add_mesh(root, domain->name, 0);
        for (uint32_t i = 0; i < domain->device_count; i++) {
            const struct topo_device *device = &topo->devices[domain->devices[i]];
            json_t *links = member(kids, device->ip, json_array);
            if (device->link_id != TOPO_NONE)
                json_array_append_new(links,
                                      json_pack("[s,s,I]", "", device->tor, (json_int_t)device->link_id));
        }
        if (d == 0)
            json_object_set_new(root, "root_mesh", json_string(domain->name));
    }
    json_t *devices = json_array();
    for (uint32_t i = 0; i < topo->device_count; i++) {
        const struct topo_device *device = &topo->devices[i];
        json_array_append_new(devices,
                              json_pack("{s:s,s:s,s:s,s:s,s:s}", "host", topo->hosts[device->host].address,
                                        "id", device->id, "ip", device->ip, "switch_name",
                                        device->switch_name, "switch_port", device->switch_port));
        if (device->chassis[0] != '\0')
            json_object_set_new(json_array_get(devices, i), "chassis", json_string(device->chassis));
    }
    json_object_set_new(root, TOPO_INVENTORY_KEY,
                        json_pack("{s:i,s:b,s:o}", "version", TOPO_INVENTORY_VERSION, "hosts_known",
                                  topo->hosts_known, "devices", devices));
    return save(path, root, err);
}

enum {
    MAX_LEVELS = PATH_MAX_HOPS / 2 + 1
};

/* For each device, half the length of its ring path, rounded up; 0 where the trace failed. */
static uint32_t *ring_spans(const struct topology *topo, const struct path_set *ring)
{
    uint32_t *spans = mon_calloc(topo->device_count, sizeof(*spans));
    for (uint32_t i = 0; ring != NULL && i < path_set_count(ring); i++) {
        const struct path *path = path_set_at(ring, i);
        if (path->direction == PATH_REQUEST && spans[path->flow.from] == 0)
            spans[path->flow.from] = (path->hop_count + 1) / 2;
    }
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        uint32_t *last = &spans[domain->devices[domain->device_count - 1]];
        /* Where the trace out of a known ToR failed, LLDP still shows that the path leaves it. */
        if (*last == 0 && topo->domain_count > 1 && domain->tor[0] != '\0')
            *last = 2;
    }
    return spans;
}

static void add_tree(json_t *root, const struct topology *topo, const struct path_set *ring)
{
    uint32_t *spans = ring_spans(topo, ring);
    /* Each path length that occurs is a level, and a path through one switch is level 0. */
    bool occurs[MAX_LEVELS] = {false};
    uint32_t level_of[MAX_LEVELS] = {0};
    uint32_t top = 0;
    for (uint32_t i = 0; i < topo->device_count; i++)
        occurs[spans[i]] = true;
    for (uint32_t span = 2; span < MAX_LEVELS; span++)
        level_of[span] = top += occurs[span];

    json_t *kids[MAX_LEVELS] = {NULL};
    uint32_t mesh_count[MAX_LEVELS] = {0};
    uint32_t new_levels = top + 1;
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        for (uint32_t i = 0; i < topo->domains[d].device_count; i++) {
            for (uint32_t level = new_levels; level-- > 0;) {
                char name[TOPO_LABEL_SIZE];
                snprintf(name, sizeof(name), "TOPO[%u,%u]", level, mesh_count[level]++);
                kids[level] = add_mesh(root, name, level);
                if (level < top)
                    member(kids[level + 1], name, json_array);
                else
                    json_object_set_new(root, "root_mesh", json_string(name));
            }
            uint32_t device = topo->domains[d].devices[i];
            member(kids[0], topo->devices[device].ip, json_array);
            new_levels = level_of[spans[device]];
        }
    }
    free(spans);
}

bool topo_write_tree(const char *path, const struct topology *topo, const struct path_set *ring,
                     bool keep_partial, struct mon_error *err)
{
    json_t *root = mesh_file(topo);
    if (topo->complete || keep_partial)
        add_tree(root, topo, ring);
    return save(path, root, err);
}

static json_t *path_file(const struct topology *topo, const char *schema)
{
    json_t *root = file_head(topo);
    json_object_set_new(root, "schema", json_string(schema));
    json_t *scope = member(root, "scope", json_object);
    json_t *list = member(root, "device_list", json_array);
    json_t *map = member(root, "device_map", json_object);
    member(root, "paths", json_object);
    for (uint32_t i = 0; i < topo->device_count; i++) {
        const struct topo_device *device = &topo->devices[i];
        json_array_append_new(member(scope, topo->hosts[device->host].address, json_array),
                              json_string(device->id));
        if (device->ip[0] == '\0')
            continue;
        json_array_append_new(list,
                              json_pack("{s:s,s:s,s:I,s:s}", "control_dev", device->label + 3, "device_ip",
                                        device->ip, "index", (json_int_t)i, "label", device->label));
        json_object_set_new(map, device->label, json_string(device->ip));
    }
    return root;
}

static json_t *path_entry(const struct path_set *paths, const struct path *path)
{
    json_t *hops = json_array();
    if (path->hop_count == 1)
        json_array_append_new(hops, json_string(""));
    for (uint32_t i = 0; i < path->hop_count; i++)
        json_array_append_new(hops, json_string(path_set_hop_text(paths, path->hops[i])));
    return json_pack("{s:o,s:i}", "hops", hops, "sport", (int)path->flow.sport);
}

struct path_totals {
    json_int_t pairs;
    json_int_t samples;
    json_int_t empty;
    json_int_t unique;
};

static json_t *summarise_pair(const json_t *samples, struct path_totals *totals)
{
    json_t *distinct = json_object();
    json_int_t empty = 0;
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *hops = json_object_get(json_array_get(samples, i), "hops");
        char *key = json_array_size(hops) > 0 ? json_dumps(hops, JSON_COMPACT) : NULL;
        if (key != NULL)
            json_object_set_new(distinct, key, json_null());
        else
            empty++;
        free(key);
    }
    json_int_t unique = (json_int_t)json_object_size(distinct);
    json_int_t count = (json_int_t)json_array_size(samples);
    json_decref(distinct);
    totals->pairs++;
    totals->samples += count;
    totals->empty += empty;
    totals->unique += unique;
    return json_pack("{s:I,s:I,s:I}", "empty", empty, "samples", count, "unique_paths", unique);
}

bool topo_write_allpath(const char *path, const struct topology *topo, const struct path_set *paths,
                        uint16_t sport_begin, uint32_t sport_count, struct mon_error *err)
{
    json_t *root = path_file(topo, TOPO_ALLPATH_SCHEMA);
    json_t *by_source = json_object_get(root, "paths");
    for (uint32_t i = 0; i < path_set_count(paths); i++) {
        const struct path *traced = path_set_at(paths, i);
        if (traced->direction != PATH_REQUEST)
            continue;
        json_t *from = member(by_source, topo->devices[traced->flow.from].label, json_object);
        json_array_append_new(member(from, topo->devices[traced->flow.to].label, json_array),
                              path_entry(paths, traced));
    }
    struct path_totals totals = {0};
    json_t *summary = member(root, "summary", json_object);
    const char *source;
    const char *destination;
    json_t *destinations;
    json_t *samples;
    json_object_foreach(by_source, source, destinations)
    {
        json_object_foreach(destinations, destination, samples)
        {
            json_object_set_new(member(summary, source, json_object), destination,
                                summarise_pair(samples, &totals));
        }
    }
    add_members(root, json_pack("{s:i,s:I,s:{s:I,s:I,s:I,s:I}}", "sport_begin", (int)sport_begin,
                                "sport_count", (json_int_t)sport_count, "summary_total", "empty_count",
                                totals.empty, "pair_count", totals.pairs, "sample_count", totals.samples,
                                "unique_path_count_sum", totals.unique));
    return save(path, root, err);
}

bool topo_write_l2(const char *path, const struct topology *topo, const struct path_set *paths,
                   struct mon_error *err)
{
    json_t *root = path_file(topo, TOPO_L2_SCHEMA);
    json_t *domains = member(root, "domains", json_array);
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        json_t *devices = json_array();
        uint32_t *order = topo_l2_order(topo, d);
        for (uint32_t i = 0; i < topo->domains[d].device_count; i++) {
            const struct topo_device *device = &topo->devices[order[i]];
            json_array_append_new(devices,
                                  json_pack("{s:s,s:s}", "device_ip", device->ip, "label", device->label));
        }
        free(order);
        json_array_append_new(domains,
                              json_pack("{s:o,s:s}", "devices", devices, "name", topo->domains[d].name));
    }
    struct path_totals totals = {0};
    for (uint32_t i = 0; i < path_set_count(paths); i++) {
        const struct path *traced = path_set_at(paths, i);
        if (traced->direction != PATH_REQUEST)
            continue;
        json_t *from =
            member(json_object_get(root, "paths"), topo->devices[traced->flow.from].label, json_object);
        json_object_set_new(from, topo->devices[traced->flow.to].label, path_entry(paths, traced));
        totals.pairs++;
        totals.empty += traced->hop_count == 0;
    }
    add_members(root, json_pack("{s:i,s:{s:I,s:I}}", "sport", TOPO_DEFAULT_SPORT, "summary_total",
                                "empty_count", totals.empty, "pair_count", totals.pairs));
    return save(path, root, err);
}
