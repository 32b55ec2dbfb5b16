/* Discovery's batches as lists of flows to trace, and the four JSON files that hold its results. */
#ifndef MONITOR_TOPO_FILES_H
#define MONITOR_TOPO_FILES_H

#include "paths.h"
#include "topology.h"

#define TOPO_TREE_FILE "probe_topo.json"
#define TOPO_LLDP_FILE "probe_topo_lldp.json"
#define TOPO_ALLPATH_FILE "allpath.json"
#define TOPO_L2_FILE "l2_fullmesh_path.json"
#define TOPO_ALLPATH_SCHEMA "disp_probe.allpath.v1"
#define TOPO_L2_SCHEMA "disp_probe.l2_ring_fullmesh_paths.v1"

/* Our addition to probe_topo_lldp.json: each device's host and LLDP names. */
#define TOPO_INVENTORY_KEY "inventory"

enum {
    TOPO_DEFAULT_SPORT = 49152,
    TOPO_INVENTORY_VERSION = 1,
    TOPO_MAX_FILE_BYTES = 1 << 30,
};

/*
 * Each appends the flows of one batch; call topo_group() first. The ring visits devices domain by domain, so
 * they need not be configured in leaf order.
 */
void topo_ring_flows(const struct topology *topo, uint16_t sport_begin, uint32_t sport_count,
                     struct flow_list *flows);
void topo_allpath_flows(const struct topology *topo, bool optimized, uint16_t sport_begin,
                        uint32_t sport_count, struct flow_list *flows);
void topo_l2_flows(const struct topology *topo, struct flow_list *flows);

/* A domain's devices in the order of L2 tasks: by numeric id, then address. Free it. */
uint32_t *topo_l2_order(const struct topology *topo, uint32_t domain);

/*
 * Each writer replaces its file atomically; the folder must exist. Give each the traces of its own batch,
 * failed ones too, with no hops. An incomplete topology is written with no meshes, as upstream does, unless
 * @keep_partial.
 */
bool topo_write_tree(const char *path, const struct topology *topo, const struct path_set *ring,
                     bool keep_partial, struct mon_error *err);
bool topo_write_lldp(const char *path, const struct topology *topo, bool keep_partial, struct mon_error *err);
bool topo_write_allpath(const char *path, const struct topology *topo, const struct path_set *paths,
                        uint16_t sport_begin, uint32_t sport_count, struct mon_error *err);
bool topo_write_l2(const char *path, const struct topology *topo, const struct path_set *paths,
                   struct mon_error *err);

/*
 * Reads probe_topo_lldp.json, ours or upstream's, or a legacy probe_topo.json. Upstream's does not name the
 * hosts: they come from the "scope" of the path file @scope_path if that is given and exists, and are
 * inferred otherwise. Returns NULL on failure. An incomplete topology is no failure: see ->complete.
 */
struct topology *topo_read(const char *path, const char *scope_path, struct mon_error *err);
struct topology *topo_parse(const char *text, size_t size, struct mon_error *err);

/*
 * Gives @configured, which holds the hosts and devices of the configuration, the addresses and neighbours
 * of @stored, and groups it. Fails if they do not describe the same devices.
 */
bool topo_apply_stored(struct topology *configured, const struct topology *stored, struct mon_error *err);

/* Adds the paths of allpath.json or l2_fullmesh_path.json. Those of unknown devices are skipped. */
bool topo_read_paths(const char *path, const struct topology *topo, struct path_set *paths,
                     struct mon_error *err);
bool topo_parse_paths(const char *text, size_t size, const struct topology *topo, struct path_set *paths,
                      struct mon_error *err);

#endif
