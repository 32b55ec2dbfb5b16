/* The monitor's configuration: schema 1, schema 2 and legacy files, read into one shape. */
#ifndef CONFIG_H
#define CONFIG_H

#include <jansson.h>

#include "mon_base.h"

#define CONFIG_DEFAULT_PATH "./control_json/910b2_info.json"
#define CONFIG_DEFAULT_KEY_FILE "~/.config/hcomm-monitor/control.key"

enum {
    CONFIG_DEFAULT_RPC_PORT = 8081,
    CONFIG_MAX_BYTES = 16 * 1024 * 1024,
    CONFIG_MAX_VALUES = 1500000,
    CONFIG_MAX_DEPTH = 128,
    CONFIG_MAX_HOSTS = 16384,
    CONFIG_MAX_DEVICES = 262144,
    CONFIG_MAX_HOST_DEVICES = 64,
    CONFIG_MAX_DEVICE_ID = 4095,
    CONFIG_MAX_TIMES = 100000,
    CONFIG_MAX_NESTING = 32, /* of a control_topo */
    CONFIG_MAX_NAME_BYTES = 255,
    CONFIG_MAX_DOMAIN_BYTES = 45,
};

#define CONFIG_NO_HOST SIZE_MAX

enum config_schema {
    CONFIG_LEGACY, /* the scope is a top-level control_topo */
    CONFIG_V1,
    CONFIG_V2,
};

/* A string that the file does not give, or gives empty, is NULL, unless it has a default. */
struct config_host {
    const char *id; /* before schema 2, the same as `ip` */
    const char *ip; /* as written: the key of the host in every output file */
    /* Where its agent listens: `ip`, or 127.0.0.1 when `ip` is only a port number. */
    const char *rpc_address;
    uint32_t rpc_port;

    uint32_t *devices; /* ids in the probe scope, in file order; none if the host is outside it */
    size_t device_count;
    const char **interfaces; /* indexed by device id */
    size_t interface_count;

    const char *user; /* "root" by default; `user_given` says whether the file names one */
    bool user_given;
    uint32_t ssh_port;    /* hosts[].ssh_port, else deploy.default_ssh_port, else 0 */
    const char *ssh_key;  /* as written, so perhaps with a "~" */
    const char *password; /* from the variable `password_env` when that is named, else from the file */
    const char *password_env;
    const char *su_password; /* defaults to `password` */
    const char *su_password_env;
    bool deployed;    /* named in deploy.control_topo, or that is empty */
    size_t jump_host; /* the index of its parent in deploy.control_topo, or CONFIG_NO_HOST */
};

struct config_deploy {
    const char *to_path; /* as written, or NULL */
    const char *from_path;
    uint32_t default_ssh_port; /* 0 if absent, which leaves it to ssh_config */
    uint32_t default_timeout_s;
};

struct config_topology {
    uint32_t sport_begin;
    uint32_t sport_count;
    uint32_t tree_probe_sport_count;
    bool topology_optimized;
    bool l2_path_aware;
    const char *output_subdir;
    const char *allpath_output;
    const char *l2_path_output;
    uint32_t trace_retries;
    double max_empty_path_rate;
    uint32_t retrace_interval_s; /* every path is traced again about this often; 0 for never */
    uint32_t lldp_wait_s;
};

struct config_pingpong {
    uint32_t times;
    uint32_t turns; /* 0 is unlimited */
    uint32_t payload_len;
    uint32_t interval_ms;
    uint32_t turn_interval_ms;
};

struct config_budget {
    double link_gbps;   /* the line rate of a port */
    double device_mbps; /* 0 is no limit */
    double cluster_mbps;
};

/* A device that probe.domains places under a switch, in place of LLDP. */
struct config_static_device {
    size_t host;
    uint32_t device;
    const char *domain; /* the switch's management address, or any name */
};

struct config {
    const char *path;
    enum config_schema schema;
    struct config_host *hosts; /* in file order */
    size_t host_count;
    size_t controller; /* an index into `hosts`, or CONFIG_NO_HOST */
    size_t *scope;     /* the hosts that have devices, sorted bytewise by `ip`: the device order */
    size_t scope_count;
    size_t device_count;
    struct config_static_device *static_devices;
    size_t static_device_count;

    struct config_deploy deploy;
    struct config_topology topology;
    struct config_pingpong pingpong;
    struct config_budget budget;
    const char *backend;
    const char *plan;     /* "sparse" or "rfc" */
    const char *detector; /* "robust" or "rfc" */
    uint32_t tc;
    uint32_t sl;
    uint32_t timeout_ms;
    uint32_t responder_port; /* 0 is the back end's default */
    uint32_t rpc_timeout_ms; /* allowed for a call, beyond the work that it asks for */
    const char *key_file;    /* as written, or CONFIG_DEFAULT_KEY_FILE; see mon_expand_home() */
    bool key_file_given;
    bool has_secrets;    /* a password is written in the file */
    bool scope_in_doubt; /* a file from before schema 2 repeats a key of its scope, so devices may have
                            dropped out */

    json_t *root;         /* the file as parsed, secrets included */
    json_t *host_by_name; /* ids and addresses, to indices */
    json_t *strings;      /* owns the strings that are not in `root` */
};

/* `*config` is set only on success. Unknown keys are logged as warnings, with a suggestion. */
bool config_load(const char *path, struct config **config, struct mon_error *err);
/* The same for bytes in memory; `name` stands for the file in messages. */
bool config_parse(const char *name, const char *bytes, size_t size, struct config **config,
                  struct mon_error *err);
void config_free(struct config *config);

/* For --key-file, which may be NULL. `path` must outlive the configuration. */
void config_use_key_file(struct config *config, const char *path);

/* What -f defaults to: $CONFIG, else $DISP_PROBE_CONFIG, else CONFIG_DEFAULT_PATH. */
const char *config_default_path(void);

/* The index of the host with this id or address, or CONFIG_NO_HOST. */
size_t config_find_host(const struct config *config, const char *name);

/* All that the agent of one host needs, as a schema 2 file with no credentials; free it. */
char *config_for_agent(const struct config *config, size_t host) MON_ALLOCATES;

/*
 * The same settings as a schema 2 file; free it. Passwords become the names of variables, and a warning says
 * which to set and what else could not be carried over. A schema 2 file comes back as it is.
 */
char *config_migrate(const char *name, const char *bytes, size_t size, struct mon_error *err);

/*
 * Sections that other parts of the monitor own: probe.thresholds, probe.maintenance,
 * probe.check, retention and prometheus. Each declares its keys in a table and reads them into its own
 * struct.
 */
enum config_type {
    CONFIG_BOOL,   /* bool */
    CONFIG_U32,    /* uint32_t within [min, max] */
    CONFIG_DOUBLE, /* double within [min, max] */
    CONFIG_BYTES,  /* uint64_t within [min, max]: a number, or text such as "10 GiB" */
    CONFIG_TEXT,   /* const char *, which lives as long as the configuration */
    CONFIG_OTHER,  /* const json_t *, likewise, for the caller to read */
};

struct config_key {
    const char *name;
    enum config_type type;
    size_t offset; /* of the field in the caller's struct; CONFIG_SKIP for a key that is only known */
    double min;
    double max;
};

#define CONFIG_SKIP SIZE_MAX

/* The value at a dotted path such as "probe.maintenance", or NULL. */
const json_t *config_lookup(const struct config *config, const char *section);

/*
 * Reads `object`, which may be NULL, into `out`. Fields whose keys are absent keep their values, so set the
 * defaults first. `section` names the object in messages, such as "probe.maintenance[2]".
 */
bool config_read_keys(const struct config *config, const json_t *object, const char *section,
                      const struct config_key *keys, size_t key_count, void *out, struct mon_error *err);

#endif
