/* Writes settings out again as schema 2: for one agent, and to migrate an older file. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config_private.h"

static char *dump(json_t *root)
{
    char *bare = mon_allocated(json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
    char *text = mon_format("%s\n", bare);
    free(bare);
    json_decref(root);
    return text;
}

static json_t *device_list(const struct config_host *host)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < host->device_count; i++)
        json_array_append_new(ids, json_integer(host->devices[i]));
    return ids;
}

char *config_for_agent(const struct config *config, size_t host)
{
    const struct config_host *own = &config->hosts[host];
    json_t *entry =
        json_pack("{s:s, s:s, s:i}", "id", own->id, "ip", own->ip, "rpc_port", (int)own->rpc_port);
    if (own->interface_count != 0) {
        json_t *names = json_array();
        for (size_t i = 0; i < own->interface_count; i++)
            json_array_append_new(names, json_string(own->interfaces[i]));
        json_object_set_new(entry, "interfaces", names);
    }
    /* A scope cannot be empty, and the agent opens only what a controller asks for. */
    json_t *devices = own->device_count != 0 ? device_list(own) : json_pack("[i]", 0);
    return dump(json_pack("{s:i, s:[o], s:{s:s, s:{s:o}}, s:{s:s}}", "schema_version", 2, "hosts", entry,
                          "probe", "backend", config->backend, "scope", own->id, devices, "security",
                          "key_file", config->key_file));
}

/* Names a variable in place of a password, and says so. `used` keeps the names distinct. */
static void move_to_variable(const struct config_host *host, json_t *entry, bool su, json_t *used)
{
    char *name = mon_format("DISP_PROBE_%sPASS_%s", su ? "SU_" : "", host->ip);
    for (char *at = name; *at != '\0'; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    if (json_object_get(used, name) != NULL) {
        char *taken = name;
        name = mon_format("%s_%zu", taken, json_object_size(used));
        free(taken);
    }
    json_object_set_new(used, name, json_true());
    json_object_set_new(entry, su ? "su_password_env" : "password_env", json_string(name));
    mon_log_warning("the %s password of %s@%s is not copied; export it as %s before deploying",
                    su ? "su" : "login", host->user, host->ip, name);
    free(name);
}

static void name_variables(const struct config_host *host, json_t *entry, json_t *used)
{
    if (host->password != NULL && host->password_env == NULL)
        move_to_variable(host, entry, false, used);
    /* Beside a key the password may be its passphrase, which su does not get by default. */
    if (host->su_password != host->password && host->su_password_env == NULL &&
        (host->password == NULL || host->ssh_key != NULL || strcmp(host->su_password, host->password) != 0))
        move_to_variable(host, entry, true, used);
}

/* Misspelt keys and comments count too: nothing reads them, but they would be printed. */
static bool is_password_key(const char *key)
{
    static const char *const parts[] = {"pas", "psw", "pssw", "pwd", "user_pair", "secret"};
    if (strcmp(key, "password_env") == 0 || strcmp(key, "su_password_env") == 0 ||
        strcmp(key, "pass_rate") == 0)
        return false;
    for (size_t i = 0; i < MON_COUNT(parts); i++) {
        if (strcasestr(key, parts[i]) != NULL)
            return true;
    }
    return false;
}

static bool is_keyed_by_host(const char *key)
{
    static const char *const keys[] = {"scope", "domains", "control_topo", "controller",
                                       "host_to_key_filename"};
    for (size_t i = 0; i < MON_COUNT(keys); i++) {
        if (strcmp(key, keys[i]) == 0)
            return true;
    }
    return false;
}

static bool quotes_password(const char *key, const json_t *value, const struct config *config)
{
    bool found = false;
    if (!tool_is_comment(key))
        return false;
    char *text = mon_allocated(json_dumps(value, JSON_ENCODE_ANY));
    const char *plain = json_is_string(value) ? json_string_value(value) : text;
    for (size_t i = 0; config != NULL && !found && i < config->host_count; i++) {
        const struct config_host *host = &config->hosts[i];
        found = (host->password != NULL && strstr(plain, host->password) != NULL) ||
                (host->su_password != NULL && strstr(plain, host->su_password) != NULL);
    }
    free(text);
    return found;
}

/* Returns whether there was any. With `config`, it warns of those that no variable stands for. */
static bool remove_passwords(json_t *node, const struct config *config)
{
    bool removed = false;
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    for (size_t i = 0; i < json_array_size(node); i++)
        removed |= remove_passwords(json_array_get(node, i), config);
    json_object_foreach_safe(node, next, key, value)
    {
        if (is_keyed_by_host(key))
            continue;
        bool blank = json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0);
        if (blank || !(is_password_key(key) || quotes_password(key, value, config))) {
            removed |= remove_passwords(value, config);
            continue;
        }
        if (config != NULL && strcasecmp(key, "password") != 0 && strcmp(key, "su_password") != 0)
            mon_log_warning("%s is left out, because it may hold a password", key);
        json_object_del(node, key);
        removed = true;
    }
    return removed;
}

/* Takes `old`. Only a file with passwords has to be valid. */
static char *migrate_schema_2(const char *name, json_t *old, struct mon_error *err)
{
    struct config *config = NULL;
    json_t *root = json_deep_copy(old);
    bool has_passwords = remove_passwords(root, NULL);
    json_decref(root);
    if (!has_passwords)
        return dump(old);
    if (!config_build(name, old, true, &config, err))
        return NULL;
    root = json_deep_copy(config->root);
    remove_passwords(root, config);
    json_t *used = json_object();
    for (size_t i = 0; i < config->host_count; i++)
        name_variables(&config->hosts[i], json_array_get(json_object_get(root, "hosts"), i), used);
    json_decref(used);
    config_free(config);
    return dump(root);
}

static json_t *migrate_hosts(const struct config *config)
{
    static const char *const carried[] = {"password_env", "su_password_env", "ssh_port", "rpc_port",
                                          "interfaces"};
    json_t *list = json_array();
    json_t *used = json_object();
    for (size_t i = 0; i < config->host_count; i++) {
        const struct config_host *host = &config->hosts[i];
        json_t *entry = json_pack("{s:s, s:s, s:s, s:s*}", "id", host->id, "ip", host->ip, "user", host->user,
                                  "ssh_key", host->ssh_key);
        /* A legacy file may list its hosts as schema 2 does. */
        const json_t *listed =
            config->schema == CONFIG_LEGACY ? json_array_get(config_lookup(config, "hosts"), i) : NULL;
        for (size_t k = 0; k < MON_COUNT(carried); k++) {
            if (config_member(listed, carried[k]) != NULL)
                json_object_set(entry, carried[k], config_member(listed, carried[k]));
        }
        name_variables(host, entry, used);
        json_array_append_new(list, entry);
    }
    json_decref(used);
    return list;
}

/* Schema 2 has one login for each host. `logins` is keyed by user, or is a long-form entry. */
static void report_other_users(const struct config *config, const char *section, const char *address,
                               json_t *logins, bool overridden)
{
    size_t index = address != NULL ? config_find_host(config, address) : CONFIG_NO_HOST;
    const char *user = NULL;
    json_t *value = NULL;
    if (index == CONFIG_NO_HOST)
        return;
    if (overridden) {
        mon_log_warning("%s.%s is overridden by deploy.hosts_to_user_pair, and is left out", section,
                        address);
        return;
    }
    if (config_login_is_long(logins))
        return;
    json_object_foreach(logins, user, value)
    {
        if (strcmp(user, config->hosts[index].user) != 0)
            mon_log_warning("%s: the credential of %s@%s is left out, because a host has one login, %s",
                            section, user, address, config->hosts[index].user);
    }
}

static void report_lost_logins(const struct config *config)
{
    static const char *const tables[] = {"deploy.host_to_user_pair", "deploy.host_to_key_filename",
                                         "deploy.host_to_su_pswd"};
    const json_t *groups = config_lookup(config, "deploy.hosts_to_user_pair");
    json_t *grouped = json_object();
    const char *address = NULL;
    json_t *value = NULL;
    for (size_t i = json_array_size(groups); i-- > 0;) {
        const json_t *group = json_array_get(groups, i);
        size_t j = 0;
        json_array_foreach(json_object_get(group, "hosts"), j, value)
        {
            address = json_string_value(value);
            report_other_users(config, "deploy.hosts_to_user_pair", address,
                               json_object_get(group, "user_pair"),
                               json_object_get(grouped, address) != NULL);
            json_object_set_new(grouped, address, json_true());
        }
    }
    for (size_t i = 0; i < MON_COUNT(tables); i++) {
        json_t *table = (json_t *)config_lookup(config, tables[i]);
        json_object_foreach(table, address, value)
        {
            report_other_users(config, tables[i], address, value,
                               i == 0 && json_object_get(grouped, address));
        }
    }
    json_decref(grouped);

    const struct config_host *controller = &config->hosts[config->controller];
    const json_t *user = json_object_get(config_lookup(config, "deploy.controller"), controller->ip);
    if (json_string_length(user) != 0 && strcmp(json_string_value(user), controller->user) != 0)
        mon_log_warning("deploy.controller: the user %s is left out, because %s logs in as %s",
                        json_string_value(user), controller->ip, controller->user);
}

static json_t *migrate_deploy(const struct config *config)
{
    const struct config_deploy *old = &config->deploy;
    json_t *tree = (json_t *)config_lookup(config, "deploy.control_topo");
    json_t *deploy =
        json_pack("{s:s, s:i, s:i}", "to_path", old->to_path ? old->to_path : "/root/disp_probe",
                  "default_ssh_port", old->default_ssh_port != 0 ? (int)old->default_ssh_port : 22,
                  "default_timeout", (int)old->default_timeout_s);
    if (config_lookup(config, "deploy.from_path") != NULL)
        json_object_set_new(deploy, "from_path", json_string(old->from_path));
    if (json_object_size(tree) + json_array_size(tree) + json_string_length(tree) != 0)
        json_object_set(deploy, "control_topo", tree);
    return deploy;
}

static json_t *section_or_empty(const struct config *config, const char *v1_name, const char *v2_name)
{
    const json_t *section = config_lookup(config, config->schema == CONFIG_V1 ? v1_name : v2_name);
    return section != NULL ? json_deep_copy(section) : json_object();
}

static json_t *migrate_probe(const struct config *config)
{
    json_t *scope = json_object();
    json_t *old_scope = config->schema == CONFIG_V1 ? config_member(config->root, "probe_scope") : NULL;
    const char *address = NULL;
    json_t *devices = NULL;
    json_object_foreach(old_scope, address, devices)
    {
        json_object_set_new(scope, address,
                            json_is_object(devices) ? json_incref(devices)
                                                    : json_pack("{s:O}", "devices", devices));
    }
    for (size_t i = 0; old_scope == NULL && i < config->scope_count; i++) {
        const struct config_host *host = &config->hosts[config->scope[i]];
        json_object_set_new(scope, host->id, json_pack("{s:o}", "devices", device_list(host)));
    }
    json_t *probe = json_pack("{s:o, s:o, s:o}", "scope", scope, "topology",
                              section_or_empty(config, "probe_topo.tracert", "probe.topology"), "pingpong",
                              section_or_empty(config, "probe_controller.pingpong", "probe.pingpong"));
    json_object_update_missing(probe, config_member(config->root, "probe"));
    return probe;
}

char *config_migrate(const char *name, const char *bytes, size_t size, struct mon_error *err)
{
    static const char *const carried[] = {"security", "retention", "prometheus"};
    struct config *config = NULL;
    double version = 1;
    bool scope_in_doubt = false;
    json_t *old = config_decode(name, bytes, size, &scope_in_doubt, err);
    if (scope_in_doubt)
        mon_error_set(err, "%s repeats a key of its scope, so devices would be lost; remove or rename one",
                      name);
    if (old == NULL || scope_in_doubt) {
        json_decref(old);
        return NULL;
    }
    if (tool_as_number(config_member(old, "schema_version"), &version) && version == 2)
        return migrate_schema_2(name, old, err);
    if (!config_build(name, old, true, &config, err))
        return NULL;
    if (config->schema == CONFIG_V1 &&
        json_object_size(config_lookup(config, "deploy.host_to_user_pair")) == 0 &&
        json_array_size(config_lookup(config, "deploy.hosts_to_user_pair")) == 0) {
        config_expected(config, "deploy.host_to_user_pair", "the login of each host", NULL, err);
        config_free(config);
        return NULL;
    }
    report_lost_logins(config);
    json_t *root = json_pack("{s:i, s:s, s:o, s:o, s:o}", "schema_version", 2, "controller",
                             config->hosts[config->controller].id, "deploy", migrate_deploy(config), "hosts",
                             migrate_hosts(config), "probe", migrate_probe(config));
    for (size_t i = 0; i < MON_COUNT(carried); i++) {
        if (config_member(old, carried[i]) != NULL)
            json_object_set(root, carried[i], config_member(old, carried[i]));
    }
    remove_passwords(root, config);
    config_free(config);
    return dump(root);
}
