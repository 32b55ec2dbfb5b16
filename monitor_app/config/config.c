/* The file as a whole: its schema, and the settings that are not about hosts. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "config_private.h"
#include "mon_file.h"

#define AT(field) offsetof(struct config, field)
#define KNOWN(name)                           \
    {                                         \
        name, CONFIG_OTHER, CONFIG_SKIP, 0, 0 \
    }
#define READ(reader, object, section, keys)                                                      \
    config_read_keys((reader)->config, object, section, keys, MON_COUNT(keys), (reader)->config, \
                     (reader)->err)
#define READ_SECTION(reader, section, keys) \
    READ(reader, config_lookup((reader)->config, section), section, keys)

static const struct config defaults = {
    .controller = CONFIG_NO_HOST,
    .deploy = {.from_path = ".", .default_timeout_s = 5},
    .topology = {.sport_begin = 49152,
                 .sport_count = 1,
                 .tree_probe_sport_count = 1,
                 .topology_optimized = true,
                 .l2_path_aware = true,
                 .output_subdir = "",
                 .allpath_output = "allpath.json",
                 .l2_path_output = "l2_fullmesh_path.json",
                 .trace_retries = 2,
                 .max_empty_path_rate = 0.5,
                 .retrace_interval_s = 3600,
                 .lldp_wait_s = 35},
    .pingpong = {.times = 50, .turns = 1000, .payload_len = 12, .interval_ms = 1, .turn_interval_ms = 1000},
    .budget = {.link_gbps = 100, .device_mbps = 100},
    .backend = "hccn",
    .plan = "sparse",
    .detector = "robust",
    .tc = 132,
    .sl = 4,
    .timeout_ms = 10,
    .rpc_timeout_ms = 5000,
};

static const struct config_key top_keys[] = {
    KNOWN("schema_version"), KNOWN("controller"), KNOWN("deploy"),           KNOWN("hosts"),
    KNOWN("probe"),          KNOWN("security"),   KNOWN("retention"),        KNOWN("prometheus"),
    KNOWN("probe_scope"),    KNOWN("probe_topo"), KNOWN("probe_controller"), KNOWN("control_topo"),
};

static const struct config_key deploy_keys[] = {
    {"to_path", CONFIG_TEXT, AT(deploy.to_path), 0, 0},
    {"from_path", CONFIG_TEXT, AT(deploy.from_path), 0, 0},
    {"default_ssh_port", CONFIG_U32, AT(deploy.default_ssh_port), 1, 65535},
    {"default_timeout", CONFIG_U32, AT(deploy.default_timeout_s), 1, 86400},
    KNOWN("control_topo"),
    KNOWN("controller"),
    KNOWN("host_to_user_pair"),
    KNOWN("hosts_to_user_pair"),
    KNOWN("host_to_su_pswd"),
    KNOWN("host_to_key_filename"),
};

static const struct config_key probe_keys[] = {
    {"backend", CONFIG_TEXT, AT(backend), 0, 0},
    {"plan", CONFIG_TEXT, AT(plan), 0, 0},
    {"detector", CONFIG_TEXT, AT(detector), 0, 0},
    {"tc", CONFIG_U32, AT(tc), 0, 255},
    {"sl", CONFIG_U32, AT(sl), 0, 7},
    {"timeout_ms", CONFIG_U32, AT(timeout_ms), 1, 10000},
    {"rpc_timeout_ms", CONFIG_U32, AT(rpc_timeout_ms), 100, 600000},
    {"responder_port", CONFIG_U32, AT(responder_port), 1, 65535},
    KNOWN("scope"),
    KNOWN("topology"),
    KNOWN("pingpong"),
    KNOWN("domains"),
    KNOWN("budget"),
    KNOWN("thresholds"),
    KNOWN("maintenance"),
    KNOWN("check"),
};

static const struct config_key topology_keys[] = {
    {"sport_begin", CONFIG_U32, AT(topology.sport_begin), 1, 65535},
    {"sport_count", CONFIG_U32, AT(topology.sport_count), 1, 65535},
    {"tree_probe_sport_count", CONFIG_U32, AT(topology.tree_probe_sport_count), 1, 65535},
    {"topology_optimized", CONFIG_BOOL, AT(topology.topology_optimized), 0, 0},
    {"l2_path_aware", CONFIG_BOOL, AT(topology.l2_path_aware), 0, 0},
    {"output_subdir", CONFIG_TEXT, AT(topology.output_subdir), 0, 0},
    {"allpath_output", CONFIG_TEXT, AT(topology.allpath_output), 0, 0},
    {"l2_path_output", CONFIG_TEXT, AT(topology.l2_path_output), 0, 0},
    {"trace_retries", CONFIG_U32, AT(topology.trace_retries), 0, 10},
    {"max_empty_path_rate", CONFIG_DOUBLE, AT(topology.max_empty_path_rate), 0, 1},
    {"retrace_interval_s", CONFIG_U32, AT(topology.retrace_interval_s), 0, 30 * 86400},
    {"lldp_wait_s", CONFIG_U32, AT(topology.lldp_wait_s), 0, 600},
};

static const struct config_key pingpong_keys[] = {
    {"times", CONFIG_U32, AT(pingpong.times), 1, CONFIG_MAX_TIMES},
    {"payload_len", CONFIG_U32, AT(pingpong.payload_len), 1, 1500},
    {"interval_ms", CONFIG_U32, AT(pingpong.interval_ms), 1, 60000},
    {"turn_interval_ms", CONFIG_U32, AT(pingpong.turn_interval_ms), 0, 86400000},
    KNOWN("turns"),
};

static const struct config_key budget_keys[] = {
    {"link_gbps", CONFIG_DOUBLE, AT(budget.link_gbps), 0.001, 100000},
    {"device_mbps", CONFIG_DOUBLE, AT(budget.device_mbps), 0, 1e9},
    {"cluster_mbps", CONFIG_DOUBLE, AT(budget.cluster_mbps), 0, 1e12},
};

static const struct config_key security_keys[] = {{"key_file", CONFIG_TEXT, AT(key_file), 0, 0}};
static const struct config_key v1_topo_keys[] = {KNOWN("tracert")};
static const struct config_key v1_controller_keys[] = {KNOWN("pingpong")};

static bool read_schema(struct config_reader *reader)
{
    struct config *config = reader->config;
    const json_t *given = config_member(config->root, "schema_version");
    double version = 1;
    if (given != NULL && (!tool_as_number(given, &version) || (version != 1 && version != 2)))
        return reader_expected(reader, "schema_version", "1 or 2, which this release reads", given);

    bool has_legacy_scope = config_member(config->root, "control_topo") != NULL;
    if (version == 2) {
        bool legacy = has_legacy_scope && config_lookup(config, "probe.scope") == NULL;
        config->schema = legacy ? CONFIG_LEGACY : CONFIG_V2;
        return true;
    }
    bool has_tracert = config_lookup(config, "probe_topo.tracert") != NULL;
    bool has_pingpong = config_lookup(config, "probe_controller.pingpong") != NULL;
    bool has_scope = config_member(config->root, "probe_scope") != NULL;
    if (!has_scope && !has_legacy_scope && config_lookup(config, "probe.scope") != NULL)
        return reader_fail(reader, "%s", "probe.scope belongs to schema 2; add \"schema_version\": 2");
    if (has_tracert != has_pingpong && !reader->migrating)
        return reader_fail(reader, "%s is missing: schema 1 takes it and %s together; {} means the defaults",
                           has_tracert ? "probe_controller.pingpong" : "probe_topo.tracert",
                           has_tracert ? "probe_topo.tracert" : "probe_controller.pingpong");
    bool legacy = has_legacy_scope && !has_tracert && !(reader->migrating && has_scope);
    config->schema = legacy ? CONFIG_LEGACY : CONFIG_V1;
    return true;
}

static void warn_other_schema(const struct config *config)
{
    static const char *const only_v1[] = {"probe_scope", "probe_topo", "probe_controller", "control_topo"};
    static const char *const only_v2[] = {"hosts", "probe.scope", "probe.topology", "probe.pingpong"};
    for (size_t i = 0; config->schema != CONFIG_LEGACY && i < MON_COUNT(only_v1); i++) {
        const char *key = config->schema == CONFIG_V2 ? only_v1[i] : only_v2[i];
        if (config_lookup(config, key) != NULL)
            mon_log_warning("%s: %s is ignored in a schema %d file", config->path, key,
                            config->schema == CONFIG_V2 ? 2 : 1);
    }
}

static bool read_pingpong(struct config_reader *reader, const char *section)
{
    const json_t *turns = config_member(config_lookup(reader->config, section), "turns");
    double count = 0;
    if (!READ_SECTION(reader, section, pingpong_keys))
        return false;
    if (turns == NULL)
        return true;
    bool unlimited = json_is_string(turns) && strcasecmp(json_string_value(turns), "unlimited") == 0;
    if (!unlimited && (!tool_as_whole_number(turns, &count) || count < 0 || count > UINT32_MAX)) {
        char *where = mon_format("%s.turns", section);
        config_expected(reader->config, where, "a positive integer, or \"unlimited\"", turns, reader->err);
        free(where);
        return false;
    }
    reader->config->pingpong.turns = (uint32_t)count;
    return true;
}

static bool is_plain_name(const char *name, size_t length)
{
    return length > 0 && length <= CONFIG_MAX_NAME_BYTES && strncmp(name, "..", length > 2 ? 3 : length) != 0;
}

static bool is_plain_subdirectory(const char *path)
{
    if (*path == '\0')
        return true;
    for (;;) {
        size_t length = strcspn(path, "/");
        if (!is_plain_name(path, length))
            return false;
        if (path[length] == '\0')
            return true;
        path += length + 1;
    }
}

static bool check_output_name(struct config_reader *reader, const char *section, const char *key,
                              const char *name, const char *other)
{
    if (strchr(name, '/') != NULL || !is_plain_name(name, strlen(name)))
        return reader_fail(reader, "%s.%s: expected a file name without \"/\", found \"%s\"", section, key,
                           name);
    if (strcmp(name, other) == 0 || strcmp(name, "probe_topo.json") == 0 ||
        strcmp(name, "probe_topo_lldp.json") == 0 || strcmp(name, "paths.tsv") == 0)
        return reader_fail(reader, "%s.%s: \"%s\" is the name of another topology file", section, key, name);
    return true;
}

static bool read_topology(struct config_reader *reader, const char *section)
{
    const struct config_topology *topology = &reader->config->topology;
    if (!READ_SECTION(reader, section, topology_keys))
        return false;
    if (!is_plain_subdirectory(topology->output_subdir))
        return reader_fail(reader,
                           "%s.output_subdir: expected a relative directory with no \".\", \"..\" or empty "
                           "part, found \"%s\"",
                           section, topology->output_subdir);
    if (topology->sport_begin + topology->sport_count > 65536 ||
        topology->sport_begin + topology->tree_probe_sport_count > 65536)
        return reader_fail(reader, "%s: the source ports from %u pass 65535; lower sport_begin or the count",
                           section, topology->sport_begin);
    return check_output_name(reader, section, "allpath_output", topology->allpath_output, "") &&
           check_output_name(reader, section, "l2_path_output", topology->l2_path_output,
                             topology->allpath_output);
}

static bool check_choice(struct config_reader *reader, const char *key, const char **value, const char *usual)
{
    if (strcasecmp(*value, usual) != 0 && strcasecmp(*value, "rfc") != 0)
        return reader_fail(reader, "%s: expected \"%s\" or \"rfc\", found \"%s\"", key, usual, *value);
    *value = strcasecmp(*value, usual) == 0 ? usual : "rfc";
    return true;
}

static bool read_settings(struct config_reader *reader)
{
    struct config *config = reader->config;
    bool v1 = config->schema == CONFIG_V1;
    if (!READ_SECTION(reader, "deploy", deploy_keys) || !READ_SECTION(reader, "probe", probe_keys) ||
        !READ_SECTION(reader, "probe.budget", budget_keys) ||
        !READ_SECTION(reader, "security", security_keys))
        return false;
    if (v1 && (!READ_SECTION(reader, "probe_topo", v1_topo_keys) ||
               !READ_SECTION(reader, "probe_controller", v1_controller_keys)))
        return false;
    if (*config->backend == '\0' || strlen(config->backend) > CONFIG_MAX_NAME_BYTES)
        return reader_expected(reader, "probe.backend", "a plugin name or a protocol number",
                               config_lookup(config, "probe.backend"));
    config->key_file_given = config->key_file != NULL && *config->key_file != '\0';
    if (!config->key_file_given)
        config->key_file = CONFIG_DEFAULT_KEY_FILE;
    return read_topology(reader, v1 ? "probe_topo.tracert" : "probe.topology") &&
           read_pingpong(reader, v1 ? "probe_controller.pingpong" : "probe.pingpong") &&
           check_choice(reader, "probe.plan", &config->plan, "sparse") &&
           check_choice(reader, "probe.detector", &config->detector, "robust");
}

bool config_build(const char *name, json_t *root, bool migrating, struct config **config,
                  struct mon_error *err)
{
    struct config *built = mon_calloc(1, sizeof(*built));
    *built = defaults;
    built->root = root;
    built->host_by_name = json_object();
    built->strings = json_array();
    built->path = config_keep(built, name);
    struct config_reader reader = {.config = built, .err = err, .migrating = migrating};
    bool ok = READ(&reader, root, "", top_keys) && read_schema(&reader) && read_settings(&reader) &&
              config_read_hosts(&reader) && config_read_scope(&reader) && config_finish_hosts(&reader);
    if (!ok) {
        config_free(built);
        return false;
    }
    warn_other_schema(built);
    *config = built;
    return true;
}

bool config_parse(const char *name, const char *bytes, size_t size, struct config **config,
                  struct mon_error *err)
{
    bool scope_in_doubt = false;
    json_t *root = config_decode(name, bytes, size, &scope_in_doubt, err);
    if (root == NULL || !config_build(name, root, false, config, err))
        return false;
    (*config)->scope_in_doubt = scope_in_doubt;
    return true;
}

bool config_load(const char *path, struct config **config, struct mon_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    if (!mon_read_file(path, CONFIG_MAX_BYTES, &bytes, &size, err))
        return mon_fail(err, "%s; name the configuration with -f", err->text);
    bool ok = config_parse(path, bytes, size, config, err);
    free(bytes);
    struct stat status;
    if (ok && (*config)->has_secrets && stat(path, &status) == 0 && (status.st_mode & 077) != 0)
        mon_log_warning("%s holds passwords and others can read it; run: chmod 600 %s", path, path);
    return ok;
}

void config_use_key_file(struct config *config, const char *path)
{
    config->key_file = path != NULL ? path : config->key_file;
    config->key_file_given |= path != NULL;
}

const char *config_default_path(void)
{
    static const char *const variables[] = {"CONFIG", "DISP_PROBE_CONFIG"};
    for (size_t i = 0; i < MON_COUNT(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path != NULL && *path != '\0')
            return path;
    }
    return CONFIG_DEFAULT_PATH;
}

void config_free(struct config *config)
{
    if (config == NULL)
        return;
    for (size_t i = 0; i < config->host_count; i++) {
        free(config->hosts[i].devices);
        free(config->hosts[i].interfaces);
    }
    free(config->hosts);
    free(config->scope);
    free(config->static_devices);
    json_decref(config->root);
    json_decref(config->host_by_name);
    json_decref(config->strings);
    free(config);
}
