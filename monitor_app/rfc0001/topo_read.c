/* Reads the topology and path files, ours and upstream's. */
#include <stdlib.h>
#include <string.h>

#include "document.h"
#include "mon_file.h"
#include "mon_text.h"
#include "topo_files.h"

#define REMEDY "`hcomm-monitor topo` writes this file anew"

static bool add_device(struct topology *topo, const char *id, const char *ip, struct mon_error *err)
{
    if (topo->device_count == TOPO_MAX_DEVICES)
        return mon_fail(err, "more devices than the limit of %d", TOPO_MAX_DEVICES);
    uint32_t device = topo_add_device(topo, id);
    return ip[0] == '\0' || topo_set_address(topo, device, ip, err);
}

static void add_unnamed_host(struct topology *topo)
{
    char name[TOPO_ID_SIZE];
    snprintf(name, sizeof(name), "host-%u", topo->host_count + 1);
    topo_add_host(topo, name);
    topo->hosts_known = false;
}

static bool read_inventory(struct topology *topo, const json_t *inventory, struct mon_error *err)
{
    if (!document_check_version(json_object_get(inventory, "version"), TOPO_INVENTORY_KEY ".version",
                                TOPO_INVENTORY_VERSION, err))
        return false;
    topo->hosts_known = !json_is_false(json_object_get(inventory, "hosts_known"));
    const json_t *devices = json_object_get(inventory, "devices");
    const char *last_host = NULL;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *entry = json_array_get(devices, i);
        const char *host = document_text_at(entry, "host");
        if (last_host == NULL || strcmp(host, last_host) != 0)
            topo_add_host(topo, host);
        last_host = host;
        if (!add_device(topo, document_text_at(entry, "id"), document_text_at(entry, "ip"), err))
            return mon_fail_in(err, TOPO_INVENTORY_KEY ".devices[%zu]", i);
        topo_set_neighbour(topo, topo->device_count - 1, NULL, document_text_at(entry, "switch_name"),
                           document_text_at(entry, "switch_port"));
        topo_set_chassis(topo, topo->device_count - 1, document_text_at(entry, "chassis"));
    }
    return true;
}

static size_t scope_size(json_t *scope)
{
    size_t count = 0;
    const char *host;
    json_t *ids;
    json_object_foreach(scope, host, ids)
    {
        count += json_array_size(ids);
    }
    return count;
}

/* Upstream lists ids and addresses in one order, which is also that of the scope's hosts. */
static bool read_device_lists(struct topology *topo, const json_t *names, const json_t *ips, json_t *scope,
                              struct mon_error *err)
{
    size_t count = json_array_size(ips);
    if (count != json_array_size(names))
        return true;
    void *next_host = scope_size(scope) == count ? json_object_iter(scope) : NULL;
    bool scoped = next_host != NULL;
    size_t left_on_host = 0;
    for (size_t i = 0; i < count; i++) {
        char id[TOPO_ID_SIZE];
        mon_copy_text(id, sizeof(id), document_text(json_array_get(names, i)));
        id[strcspn(id, "_")] = '\0';
        for (; scoped && left_on_host == 0; next_host = json_object_iter_next(scope, next_host)) {
            left_on_host = json_array_size(json_object_iter_value(next_host));
            if (left_on_host > 0)
                topo_add_host(topo, json_object_iter_key(next_host));
        }
        if (scoped)
            left_on_host--;
        else if (i == 0 || strtoull(id, NULL, 10) <= strtoull(topo->devices[i - 1].id, NULL, 10))
            add_unnamed_host(topo);
        if (!add_device(topo, id, document_text(json_array_get(ips, i)), err))
            return mon_fail_in(err, "discovered_device_ips[%zu]", i);
    }
    return true;
}

static json_t *addresses_in_meshes(const json_t *root)
{
    json_t *addresses = json_object();
    json_t *meshes = json_object_get(root, "mesh_map");
    const char *name;
    json_t *mesh;
    json_object_foreach(meshes, name, mesh)
    {
        json_object_update(addresses, json_object_get(mesh, "kid_to_link"));
    }
    return addresses;
}

/* The lists are optional in the topology file, and a path file has them too. */
static bool read_hosts(struct topology *topo, const json_t *root, const json_t *path_file,
                       struct mon_error *err)
{
    json_t *scope = json_object_get(path_file, "scope");
    const json_t *listed = json_object_get(root, "discovered_device_ips");
    if (listed != NULL)
        return read_device_lists(topo, json_object_get(root, "configured_devices"), listed, scope, err);
    const json_t *devices = json_object_get(path_file, "device_list");
    json_t *names = json_array();
    json_t *ips = json_array();
    json_t *unseen = addresses_in_meshes(root);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *entry = json_array_get(devices, i);
        json_array_append(names, json_object_get(entry, "control_dev"));
        if (json_object_del(unseen, document_text_at(entry, "device_ip")) == 0)
            json_array_append(ips, json_object_get(entry, "device_ip"));
    }
    /* A path file from another discovery leaves the two lists unequal, and so adds nothing. */
    bool ok = read_device_lists(topo, names, ips, scope, err);
    json_decref(names);
    json_decref(ips);
    json_decref(unseen);
    return ok;
}

static bool read_kid(struct topology *topo, const char *ip, const char *tor, struct mon_error *err)
{
    if (!topo_check_address(ip, err) || (tor[0] != '\0' && !topo_check_address(tor, err)))
        return false;
    uint32_t device = topo_find_device(topo, ip);
    if (device == TOPO_NONE) {
        device = topo->device_count;
        add_unnamed_host(topo);
        if (!add_device(topo, "0", ip, err))
            return false;
    }
    struct topo_device known = topo->devices[device];
    if (known.tor[0] != '\0')
        return mon_fail(err, "%s is in two meshes", ip);
    topo_set_neighbour(topo, device, tor, known.switch_name, known.switch_port);
    return true;
}

static const char *far_end(const json_t *links)
{
    return document_text(json_array_get(json_array_get(links, 0), 1));
}

static bool read_mesh(struct topology *topo, json_t *mesh, struct mon_error *err)
{
    json_t *kids = json_object_get(mesh, "kid_to_link");
    if (!json_is_object(kids))
        return mon_fail(err, "expected an object under \"kid_to_link\"");
    if (document_whole_number(json_object_get(mesh, "level")) != 0)
        return true;
    const char *ip;
    json_t *links;
    /* A legacy file gives each device its own gateway: the first stands for the switch of the whole mesh. */
    const char *tor = "";
    json_object_foreach(kids, ip, links)
    {
        tor = tor[0] != '\0' ? tor : far_end(links);
    }
    json_object_foreach(kids, ip, links)
    {
        if (!read_kid(topo, ip, tor, err))
            return false;
    }
    return true;
}

static bool read_model(struct topology *topo, json_t *root, const json_t *path_file, struct mon_error *err)
{
    json_t *meshes = json_object_get(root, "mesh_map");
    if (!json_is_object(meshes))
        return mon_fail(err, "expected an object under \"mesh_map\"; `hcomm-monitor topo` writes this file");
    const json_t *inventory = json_object_get(root, TOPO_INVENTORY_KEY);
    if (inventory != NULL ? !read_inventory(topo, inventory, err) : !read_hosts(topo, root, path_file, err))
        return false;
    const char *name;
    json_t *mesh;
    json_object_foreach(meshes, name, mesh)
    {
        if (!read_mesh(topo, mesh, err))
            return mon_fail_in(err, "mesh %.80s", name);
    }
    topo_group(topo);
    if (strcmp(document_text_at(root, "status"), "incomplete") == 0)
        topo->complete = false;
    return true;
}

static struct topology *build_model(json_t *root, const json_t *path_file, struct mon_error *err)
{
    struct topology *topo = topo_create();
    if (read_model(topo, root, path_file, err))
        return topo;
    topo_destroy(topo);
    return NULL;
}

struct topology *topo_parse(const char *text, size_t size, struct mon_error *err)
{
    json_t *root = document_parse(text, size, REMEDY, err);
    struct topology *topo = root != NULL ? build_model(root, NULL, err) : NULL;
    json_decref(root);
    return topo;
}

struct topology *topo_read(const char *path, const char *scope_path, struct mon_error *err)
{
    json_t *root = document_load(path, TOPO_MAX_FILE_BYTES, REMEDY, err);
    if (root == NULL)
        return NULL;
    json_t *scoped = NULL;
    if (json_object_get(root, TOPO_INVENTORY_KEY) == NULL && scope_path != NULL &&
        !mon_is_absent(scope_path)) {
        scoped = document_load(scope_path, TOPO_MAX_FILE_BYTES, REMEDY, err);
        if (scoped == NULL)
            mon_log_warning("%s; hosts are inferred from device ids instead", err->text);
    }
    struct topology *topo = build_model(root, scoped, err);
    if (topo == NULL)
        mon_error_prefix(err, "%s", path);
    json_decref(scoped);
    json_decref(root);
    return topo;
}

bool topo_apply_stored(struct topology *configured, const struct topology *stored, struct mon_error *err)
{
    if (configured->device_count != stored->device_count)
        return mon_fail(err,
                        "device count mismatch: the configuration has %u and the topology %u; run "
                        "`hcomm-monitor topo` again",
                        configured->device_count, stored->device_count);
    for (uint32_t i = 0; i < configured->device_count; i++) {
        const struct topo_device *device = &configured->devices[i];
        const char *host = configured->hosts[device->host].address;
        uint32_t match =
            stored->hosts_known ? topo_find_host_device(stored, topo_find_host(stored, host), device->id) : i;
        if (match == TOPO_NONE)
            return mon_fail(err, "device %s of %s is not in the topology; run `hcomm-monitor topo` again",
                            device->id, host);
        const struct topo_device *found = &stored->devices[match];
        if (found->ip[0] != '\0' && !topo_set_address(configured, i, found->ip, err))
            return false;
        topo_copy_neighbour(configured, i, found);
    }
    topo_group(configured);
    configured->complete = configured->complete && stored->complete;
    return true;
}

static bool read_path(const json_t *entry, struct flow flow, struct path_set *paths, struct mon_error *err)
{
    const json_t *hops = json_object_get(entry, "hops");
    const json_t *sport = json_object_get(entry, "sport");
    uint32_t port = sport != NULL ? document_whole_number(sport) : TOPO_DEFAULT_SPORT;
    if (!json_is_array(hops) || port < 1 || port > UINT16_MAX)
        return mon_fail(err, "expected a \"hops\" array and an \"sport\" from 1 to 65535");
    const char *texts[PATH_MAX_HOPS];
    size_t count = 0;
    for (; count < json_array_size(hops) && count < PATH_MAX_HOPS; count++)
        texts[count] = document_text(json_array_get(hops, count));
    flow.sport = (uint16_t)port;
    /* Both files may hold a flow, and a failed trace in one must not hide the other's. */
    if (count > 0 || path_set_find(paths, flow, PATH_REQUEST) == NULL)
        path_set_put(paths, flow, PATH_REQUEST, texts, count);
    return true;
}

static json_t *addresses_by_label(const json_t *root)
{
    json_t *map = json_object();
    json_object_update(map, json_object_get(root, "device_map"));
    const json_t *list = json_object_get(root, "device_list");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        json_object_set(map, document_text_at(entry, "label"), json_object_get(entry, "device_ip"));
    }
    return map;
}

static bool read_path_table(json_t *table, const json_t *addresses, const struct topology *topo,
                            struct path_set *paths, struct mon_error *err)
{
    const char *source;
    const char *destination;
    json_t *destinations;
    json_t *entries;
    json_object_foreach(table, source, destinations)
    {
        json_object_foreach(destinations, destination, entries)
        {
            struct flow flow = {topo_find_device(topo, document_text_at(addresses, source)),
                                topo_find_device(topo, document_text_at(addresses, destination)), 0};
            if (flow.from == TOPO_NONE || flow.to == TOPO_NONE)
                continue;
            bool list = json_is_array(entries);
            for (size_t i = 0; i < (list ? json_array_size(entries) : 1); i++) {
                if (!read_path(list ? json_array_get(entries, i) : entries, flow, paths, err))
                    return mon_fail_in(err, "paths.%.40s.%.40s", source, destination);
            }
        }
    }
    return true;
}

static bool read_paths(const json_t *root, const struct topology *topo, struct path_set *paths,
                       struct mon_error *err)
{
    const char *schema = document_text_at(root, "schema");
    if (schema[0] != '\0' && strcmp(schema, TOPO_ALLPATH_SCHEMA) != 0 && strcmp(schema, TOPO_L2_SCHEMA) != 0)
        return mon_fail(err, "the schema is \"%.80s\"; expected " TOPO_ALLPATH_SCHEMA " or " TOPO_L2_SCHEMA,
                        schema);
    json_t *table = json_object_get(root, "paths");
    if (!json_is_object(table))
        return mon_fail(err, "expected an object under \"paths\"");
    json_t *addresses = addresses_by_label(root);
    bool ok = read_path_table(table, addresses, topo, paths, err);
    json_decref(addresses);
    return ok;
}

bool topo_parse_paths(const char *text, size_t size, const struct topology *topo, struct path_set *paths,
                      struct mon_error *err)
{
    json_t *root = document_parse(text, size, REMEDY, err);
    bool ok = root != NULL && read_paths(root, topo, paths, err);
    json_decref(root);
    return ok;
}

bool topo_read_paths(const char *path, const struct topology *topo, struct path_set *paths,
                     struct mon_error *err)
{
    json_t *root = document_load(path, TOPO_MAX_FILE_BYTES, REMEDY, err);
    bool ok = root != NULL && (read_paths(root, topo, paths, err) || mon_fail_in(err, "%s", path));
    json_decref(root);
    return ok;
}
