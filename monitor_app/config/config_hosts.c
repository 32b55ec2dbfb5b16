/* The host inventory: addresses, logins and the tree of jump hosts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config_private.h"
#include "mon_text.h"

struct host_entry {
    struct config_host host;
    const json_t *interfaces;
};

#define AT(field) offsetof(struct host_entry, host.field)

/* A schema 1 entry has only the first LOGIN_KEY_COUNT. */
static const struct config_key host_keys[] = {
    {"User", CONFIG_TEXT, AT(user), 0, 0},
    {"Password", CONFIG_TEXT, AT(password), 0, 0},
    {"key_filename", CONFIG_TEXT, AT(ssh_key), 0, 0},
    {"su_password", CONFIG_TEXT, AT(su_password), 0, 0},
    {"id", CONFIG_TEXT, AT(id), 0, 0},
    {"ip", CONFIG_TEXT, AT(ip), 0, 0},
    {"user", CONFIG_TEXT, AT(user), 0, 0},
    {"password", CONFIG_TEXT, AT(password), 0, 0},
    {"password_env", CONFIG_TEXT, AT(password_env), 0, 0},
    {"su_password_env", CONFIG_TEXT, AT(su_password_env), 0, 0},
    {"ssh_key", CONFIG_TEXT, AT(ssh_key), 0, 0},
    {"ssh_port", CONFIG_U32, AT(ssh_port), 1, 65535},
    {"rpc_port", CONFIG_U32, AT(rpc_port), 1, 65535},
    {"interfaces", CONFIG_OTHER, offsetof(struct host_entry, interfaces), 0, 0},
};

enum {
    LOGIN_KEY_COUNT = 4
};

size_t config_find_host(const struct config *config, const char *name)
{
    const json_t *index = json_object_get(config->host_by_name, name);
    return index != NULL ? (size_t)json_integer_value(index) : CONFIG_NO_HOST;
}

static const char *trimmed(const struct config *config, const char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    if (length == 0 || strchr(" \t", text[length - 1]) == NULL)
        return text;
    char *copy = mon_strdup(text);
    while (length > 0 && strchr(" \t", copy[length - 1]) != NULL)
        copy[--length] = '\0';
    text = config_keep(config, copy);
    free(copy);
    return text;
}

static bool check_name(struct config_reader *reader, const char *where, const char *what, const char *name)
{
    char printable[CONFIG_MAX_NAME_BYTES + 1];
    if (name == NULL || *name == '\0')
        return reader_fail(reader, "%s: the %s is missing", where, what);
    mon_copy_text(printable, sizeof(printable), name);
    kit_make_printable(printable);
    if (strcmp(printable, name) != 0)
        return reader_fail(reader, "%s: expected the %s as at most %d printable bytes", where, what,
                           CONFIG_MAX_NAME_BYTES);
    return true;
}

static bool add_host(struct config_reader *reader, const char *where, struct config_host host)
{
    struct config *config = reader->config;
    host.id = host.id != NULL ? trimmed(config, host.id) : NULL;
    host.ip = trimmed(config, host.ip != NULL ? host.ip : "");
    if (!check_name(reader, where, "\"ip\"", host.ip) || !check_name(reader, where, "\"id\"", host.id))
        return false;
    uint64_t port = 0;
    if (host.ip[strspn(host.ip, "0123456789")] == '\0' &&
        (!mon_parse_u64(host.ip, 65535, &port) || port == 0))
        return reader_fail(reader,
                           "%s: expected an address, a name, or a local port from 1 to 65535, found \"%s\"",
                           where, host.ip);
    if (config->host_count == CONFIG_MAX_HOSTS)
        return reader_fail(reader, "%s: more than the limit of %d hosts", where, CONFIG_MAX_HOSTS);
    const char *names[] = {host.id, host.ip};
    for (size_t i = 0; i < MON_COUNT(names); i++) {
        size_t earlier = config_find_host(config, names[i]);
        if (earlier != CONFIG_NO_HOST)
            return reader_fail(reader, "%s: \"%s\" already names hosts[%zu]; each id and ip must be unique",
                               where, names[i], earlier);
    }
    for (size_t i = 0; i < MON_COUNT(names); i++)
        json_object_set_new(config->host_by_name, names[i], json_integer((json_int_t)config->host_count));
    if (config->host_count == reader->host_capacity) {
        reader->host_capacity = reader->host_capacity * 2 + 8;
        config->hosts = mon_realloc(config->hosts, reader->host_capacity, sizeof(*config->hosts));
    }
    host.jump_host = CONFIG_NO_HOST;
    config->hosts[config->host_count++] = host;
    return true;
}

bool config_host_named(struct config_reader *reader, const char *where, const char *name, size_t *host)
{
    const struct config *config = reader->config;
    *host = config_find_host(config, trimmed(config, name));
    if (*host != CONFIG_NO_HOST)
        return true;
    if (config->schema != CONFIG_V2) {
        *host = config->host_count;
        return add_host(reader, where, (struct config_host){.id = name, .ip = name});
    }
    const char **ids = mon_calloc(config->host_count, sizeof(*ids));
    for (size_t i = 0; i < config->host_count; i++)
        ids[i] = config->hosts[i].id;
    const char *likely = kit_suggest(name, ids, config->host_count, sizeof *ids);
    free(ids);
    if (likely != NULL)
        return reader_fail(reader, "%s: \"%s\" is not an id in hosts; did you mean \"%s\"?", where, name,
                           likely);
    return reader_fail(reader, "%s: \"%s\" is not an id in hosts", where, name);
}

static bool read_interfaces(struct config_reader *reader, const char *entry, const json_t *list,
                            struct config_host *host)
{
    char where[CONFIG_WHERE_BYTES];
    snprintf(where, sizeof(where), "%s.interfaces", entry);
    if (list == NULL)
        return true;
    if (!json_is_array(list) && !json_is_string(list))
        return reader_expected(reader, where, "a list of interface or verbs device names", list);
    host->interface_count = json_is_array(list) ? json_array_size(list) : 1;
    host->interfaces = mon_calloc(host->interface_count, sizeof(*host->interfaces));
    for (size_t i = 0; i < host->interface_count; i++) {
        const json_t *name = json_is_array(list) ? json_array_get(list, i) : list;
        if (!json_is_string(name))
            return reader_expected(reader, where, "an interface or verbs device name", name);
        host->interfaces[i] = trimmed(reader->config, json_string_value(name));
        if (!check_name(reader, where, "name", host->interfaces[i]))
            return false;
    }
    return true;
}

/* One setting under both of its names is a repeated key. */
static bool check_aliases(struct config_reader *reader, const char *where, const json_t *entry)
{
    static const char *const aliases[][2] = {
        {"user", "User"}, {"password", "Password"}, {"ssh_key", "key_filename"}};
    for (size_t i = 0; i < MON_COUNT(aliases); i++) {
        json_t *first = config_member(entry, aliases[i][0]);
        json_t *second = config_member(entry, aliases[i][1]);
        if (first != NULL && second != NULL && !json_equal(first, second))
            return reader_fail(reader, "%s: \"%s\" and \"%s\" are one setting, and differ; remove one", where,
                               aliases[i][0], aliases[i][1]);
    }
    return true;
}

static bool read_v2_hosts(struct config_reader *reader)
{
    struct config *config = reader->config;
    const json_t *list = config_member(config->root, "hosts");
    if (json_array_size(list) == 0)
        return reader_expected(reader, "hosts", "a list of objects, each with an \"id\" and an \"ip\"", list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        char where[32];
        struct host_entry entry = {0};
        snprintf(where, sizeof(where), "hosts[%zu]", i);
        if (!config_read_keys(config, json_array_get(list, i), where, host_keys, MON_COUNT(host_keys), &entry,
                              reader->err) ||
            !check_aliases(reader, where, json_array_get(list, i)) || !add_host(reader, where, entry.host) ||
            !read_interfaces(reader, where, entry.interfaces, &config->hosts[i]))
            return false;
    }
    return true;
}

bool config_login_is_long(const json_t *entry)
{
    return json_object_get(entry, "User") != NULL || json_object_get(entry, "Password") != NULL ||
           json_object_get(entry, "key_filename") != NULL;
}

/* Of several users, the first logs in, except on the controller when the file names another. */
static const char *chosen_user(const struct config *config, const char *address, const json_t *pairs)
{
    const json_t *wanted = json_object_get(config_lookup(config, "deploy.controller"), address);
    if (json_is_string(wanted) && json_object_get(pairs, json_string_value(wanted)) != NULL)
        return json_string_value(wanted);
    return json_object_iter_key(json_object_iter((json_t *)pairs));
}

static bool read_v1_login(struct config_reader *reader, const char *section, const char *address,
                          const json_t *login)
{
    char where[CONFIG_WHERE_BYTES];
    size_t index = 0;
    struct host_entry entry = {0};
    snprintf(where, sizeof(where), "%s.%s", section, address);
    if (!json_is_object(login))
        return reader_expected(reader, where, "an object such as {\"USER\": \"PASSWORD\"}", login);
    if (!config_host_named(reader, where, address, &index))
        return false;
    if (config_login_is_long(login)) {
        if (!config_read_keys(reader->config, login, where, host_keys, LOGIN_KEY_COUNT, &entry, reader->err))
            return false;
    } else if (json_object_size(login) != 0) {
        entry.host.user = chosen_user(reader->config, address, login);
        const json_t *password = config_member(login, entry.host.user);
        if (password != NULL && !json_is_string(password))
            return reader_expected(reader, where, "a password in double quotes", password);
        entry.host.password = json_string_value(password);
    }
    struct config_host *host = &reader->config->hosts[index];
    host->user = entry.host.user;
    host->password = entry.host.password;
    host->ssh_key = entry.host.ssh_key;
    host->su_password = entry.host.su_password;
    return true;
}

static bool read_v1_groups(struct config_reader *reader)
{
    const char *section = "deploy.hosts_to_user_pair";
    const json_t *groups = config_lookup(reader->config, section);
    if (groups != NULL && !json_is_array(groups))
        return reader_expected(reader, section, "a list", groups);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const json_t *addresses = json_object_get(group, "hosts");
        if (!json_is_array(addresses))
            return reader_expected(reader, section, "a list \"hosts\" in each item", addresses);
        for (size_t j = 0; j < json_array_size(addresses); j++) {
            const json_t *address = json_array_get(addresses, j);
            if (!json_is_string(address))
                return reader_expected(reader, section, "addresses in \"hosts\"", address);
            if (!read_v1_login(reader, section, json_string_value(address),
                               json_object_get(group, "user_pair")))
                return false;
        }
    }
    return true;
}

bool config_read_hosts(struct config_reader *reader)
{
    const struct config *config = reader->config;
    if (config->schema == CONFIG_V2 || (config->schema == CONFIG_LEGACY && config_lookup(config, "hosts")))
        return read_v2_hosts(reader);
    const char *section = "deploy.host_to_user_pair";
    json_t *logins = (json_t *)config_lookup(config, section);
    const char *address = NULL;
    json_t *login = NULL;
    if (logins != NULL && !json_is_object(logins))
        return reader_expected(reader, section, "an object keyed by host address", logins);
    json_object_foreach(logins, address, login)
    {
        if (!read_v1_login(reader, section, address, login))
            return false;
    }
    return read_v1_groups(reader);
}

/* deploy.host_to_su_pswd and deploy.host_to_key_filename: a text for each host, or for each of its users. */
static bool read_overrides(struct config_reader *reader, const char *section, size_t offset)
{
    json_t *table = (json_t *)config_lookup(reader->config, section);
    const char *address = NULL;
    json_t *value = NULL;
    if (table != NULL && !json_is_object(table))
        return reader_expected(reader, section, "an object keyed by host address", table);
    json_object_foreach(table, address, value)
    {
        size_t index = config_find_host(reader->config, address);
        if (index == CONFIG_NO_HOST) {
            mon_log_warning("%s: %s.%s is not a listed host, and is left out", reader->config->path, section,
                            address);
            continue;
        }
        struct config_host *host = &reader->config->hosts[index];
        const json_t *text = json_is_object(value) ? config_member(value, host->user) : value;
        if (text != NULL && !json_is_null(text) && !json_is_string(text))
            return reader_expected(reader, section, "text in double quotes for each host", text);
        if (json_string_length(text) != 0)
            *(const char **)(void *)((char *)host + offset) = json_string_value(text);
    }
    return true;
}

static bool place_in_tree(struct config_reader *reader, const char *name, size_t parent, size_t *index)
{
    if (!config_host_named(reader, "deploy.control_topo", name, index))
        return false;
    struct config_host *host = &reader->config->hosts[*index];
    if (host->deployed && *index != parent)
        return reader_fail(reader, "deploy.control_topo: \"%s\" appears twice; a host has one route", name);
    if (!host->deployed)
        host->jump_host = parent;
    host->deployed = true;
    return true;
}

static bool read_jump_tree(struct config_reader *reader, json_t *node, size_t parent, uint32_t depth)
{
    size_t index = 0;
    const char *name = NULL;
    json_t *below = NULL;
    if (depth > CONFIG_MAX_NESTING)
        return reader_fail(reader, "deploy.control_topo is nested deeper than the limit of %d",
                           CONFIG_MAX_NESTING);
    if (json_is_string(node))
        return json_string_length(node) == 0 ||
               place_in_tree(reader, json_string_value(node), parent, &index);
    if (json_is_number(node) || json_is_boolean(node))
        return reader_expected(reader, "deploy.control_topo", "a host, a list of hosts or {HOST: ...}", node);
    for (size_t i = 0; i < json_array_size(node); i++) {
        if (!read_jump_tree(reader, json_array_get(node, i), parent, depth + 1))
            return false;
    }
    json_object_foreach(node, name, below)
    {
        if (!place_in_tree(reader, name, parent, &index) || !read_jump_tree(reader, below, index, depth + 1))
            return false;
    }
    return true;
}

static bool read_controller(struct config_reader *reader)
{
    struct config *config = reader->config;
    const char *where = config->schema == CONFIG_V2 ? "controller" : "deploy.controller";
    json_t *value = (json_t *)config_lookup(config, where);
    char digits[24];
    const char *name =
        json_is_object(value) ? json_object_iter_key(json_object_iter(value)) : json_string_value(value);
    if (json_is_integer(value)) {
        snprintf(digits, sizeof(digits), "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        name = config_keep(config, digits);
    }
    if (value != NULL && name == NULL && !json_is_object(value))
        return reader_expected(reader, where, "the name of a host", value);
    if (name == NULL || *name == '\0') {
        config->controller = config->schema == CONFIG_V2 ? CONFIG_NO_HOST : 0;
        return true;
    }
    if (!config_host_named(reader, where, name, &config->controller))
        return false;
    const json_t *user = json_object_get(value, name);
    if (config->hosts[config->controller].user == NULL && json_string_length(user) != 0)
        config->hosts[config->controller].user = json_string_value(user);
    return true;
}

/* The first dotted quad inside `text`, as in "root@192.0.2.1"; else all of `text`. */
static const char *embedded_address(const struct config *config, const char *text)
{
    for (const char *at = text; *at != '\0'; at++) {
        size_t length = strspn(at, "0123456789.");
        size_t dots = 0;
        char address[16];
        for (size_t i = 0; i < length; i++)
            dots += at[i] == '.';
        if (dots == 3 && length >= 7 && length < sizeof(address) && at[0] != '.' && at[length - 1] != '.') {
            mon_copy_text(address, length + 1, at);
            return strcmp(address, text) == 0 ? text : config_keep(config, address);
        }
        at += length > 0 ? length - 1 : 0;
    }
    return text;
}

static const char *or_null(const char *text)
{
    return text != NULL && *text != '\0' ? text : NULL;
}

static void apply_defaults(struct config *config, struct config_host *host)
{
    uint64_t port = CONFIG_DEFAULT_RPC_PORT;
    bool only_port = mon_parse_u64(host->ip, 65535, &port);
    host->rpc_address = only_port ? "127.0.0.1" : embedded_address(config, host->ip);
    host->rpc_port = host->rpc_port != 0 ? host->rpc_port : (uint32_t)port;
    host->ssh_port = host->ssh_port != 0 ? host->ssh_port : config->deploy.default_ssh_port;
    host->user_given = or_null(host->user) != NULL;
    host->user = host->user_given ? host->user : "root";
}

static void resolve_secrets(struct config *config, struct config_host *host)
{
    config->has_secrets |= or_null(host->password) != NULL || or_null(host->su_password) != NULL;
    host->ssh_key = or_null(host->ssh_key);
    host->password_env = or_null(host->password_env);
    host->su_password_env = or_null(host->su_password_env);
    host->password = or_null(host->password_env != NULL ? getenv(host->password_env) : host->password);
    host->su_password =
        or_null(host->su_password_env != NULL ? getenv(host->su_password_env) : host->su_password);
    if (host->su_password == NULL)
        host->su_password = host->password;
}

bool config_finish_hosts(struct config_reader *reader)
{
    struct config *config = reader->config;
    if (!read_controller(reader) ||
        !read_jump_tree(reader, (json_t *)config_lookup(config, "deploy.control_topo"), CONFIG_NO_HOST, 0))
        return false;
    bool has_tree = false;
    for (size_t i = 0; i < config->host_count; i++) {
        apply_defaults(config, &config->hosts[i]);
        has_tree |= config->hosts[i].deployed;
    }
    if (!read_overrides(reader, "deploy.host_to_su_pswd", offsetof(struct config_host, su_password)) ||
        !read_overrides(reader, "deploy.host_to_key_filename", offsetof(struct config_host, ssh_key)))
        return false;
    for (size_t i = 0; i < config->host_count; i++) {
        resolve_secrets(config, &config->hosts[i]);
        config->hosts[i].deployed |= !has_tree;
    }
    return true;
}
