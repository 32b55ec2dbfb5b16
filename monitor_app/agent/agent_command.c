/* hcomm-monitor agent, also called rpc_host: where it listens, and for whom. */
#include <errno.h>
#include <ifaddrs.h>
#include <malloc.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "config.h"
#include "log_file.h"
#include "mon_file.h"
#include "mon_text.h"
#include "rpc_address.h"
#include "service.h"
#include "tool_draft.h"
#include "tool_options.h"
#include "tool_text.h"

enum {
    NO_PORT = 65536,
    STOP_DEADLINE_S = 8
};

static const char usage[] =
    "Usage: hcomm-monitor agent [OPTION...]    (or: rpc_host)\n"
    "\n"
    "Runs on each host, and probes its devices for a controller. The controller names the back end and the\n"
    "devices; the configuration only gives this host's address, port and key file.\n"
    "`rpc_host inspect` is `hcomm-monitor inspect`.\n";

struct agent_options {
    const char *file;
    const char *interface;
    const char *ip;
    uint32_t port;
    const char *key_file;
    bool insecure;
    bool make_key;
    bool logs;
    const char *log_directory;
    const char *log_file;
};

struct place {
    char address[NI_MAXHOST];
    uint32_t port;
};

static bool numeric_text(const struct sockaddr *address, char text[NI_MAXHOST])
{
    return address != NULL && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
           getnameinfo(address,
                       address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                                     : sizeof(struct sockaddr_in6),
                       text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) == 0;
}

/* Of the hosts at one address, the one with this port; else the first. */
static const struct config_host *host_at(const struct config *config, const char *address, uint32_t port)
{
    const struct config_host *found = NULL;
    for (size_t i = 0; config != NULL && i < config->scope_count; i++) {
        const struct config_host *host = &config->hosts[config->scope[i]];
        if (strcmp(host->rpc_address, address) == 0 && (found == NULL || host->rpc_port == port))
            found = host;
    }
    return found;
}

/* The interface of -d; else an address in the probe scope; else upstream's choice, the first eth* or en*. */
static int rank_address(const struct ifaddrs *entry, const char *text, const struct agent_options *options,
                        const struct config *config)
{
    bool v4 = entry->ifa_addr->sa_family == AF_INET;
    if (options->interface != NULL && strcmp(entry->ifa_name, options->interface) != 0)
        return 0;
    if (host_at(config, text, options->port) != NULL)
        return 3;
    if (options->interface != NULL)
        return v4 ? 2 : 1;
    return v4 && (strncmp(entry->ifa_name, "eth", 3) == 0 || strncmp(entry->ifa_name, "en", 2) == 0);
}

static bool choose_place(const struct agent_options *options, const struct config *config,
                         struct place *place, struct mon_error *err)
{
    struct ifaddrs *all = NULL;
    int best = 0;
    mon_copy_text(place->address, sizeof(place->address), options->ip != NULL ? options->ip : "127.0.0.1");
    if (options->ip == NULL && getifaddrs(&all) != 0)
        return mon_fail(err, "cannot list this host's addresses: %s; name one with -i", strerror(errno));
    for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next) {
        char text[NI_MAXHOST];
        int rank = numeric_text(entry->ifa_addr, text) ? rank_address(entry, text, options, config) : 0;
        if (rank > best)
            mon_copy_text(place->address, sizeof(place->address), text);
        best = rank > best ? rank : best;
    }
    freeifaddrs(all);
    if (options->ip == NULL && options->interface != NULL && best == 0)
        return mon_fail(err, "the interface %s does not exist or has no address; see `ip address`",
                        options->interface);
    const struct config_host *host = host_at(config, place->address, options->port);
    place->port =
        options->port != NO_PORT ? options->port : (host != NULL ? host->rpc_port : CONFIG_DEFAULT_RPC_PORT);
    return true;
}

/* A key that is named is the cluster's, so none is made in its place. */
static bool obtain_key(const char *path, bool named, bool insecure, struct rpc_key *key,
                       struct mon_error *err)
{
    if (!rpc_key_load(path, key, err))
        return false;
    if (key->present)
        return true;
    if (named)
        return mon_fail(
            err, "there is no key in %s; copy the controller's there, or make one with --make-key", path);
    if (insecure) {
        mon_log_warning(
            "there is no key in %s, so with --insecure anyone who can reach this agent can use it", path);
        return true;
    }
    if (!rpc_key_create(path, err)) {
        mon_error_set(err, "%s; name a key with --key-file", err->text);
        return false;
    }
    mon_log_info("made the control key %s; the controller and the other agents need the same one", path);
    return rpc_key_load(path, key, err) && (key->present || mon_fail(err, "%s has just been removed", path));
}

/* Before any thread starts. A descriptor and not a handler, as ThreadSanitizer can lose an early signal. */
static int open_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void on_stop_signal(int fd, short what, void *base)
{
    (void)fd, (void)what;
    event_base_loopbreak(base);
}

static void on_log_check(int fd, short what, void *path)
{
    (void)fd, (void)what;
    log_file_rotate_if_full(path);
}

static void run_until_stopped(struct event_base *base, const struct place *place, uint16_t port,
                              const char *log_file, int signal_fd)
{
    struct event *log_check = rpc_new_event(base, -1, EV_PERSIST, on_log_check, (void *)log_file);
    if (log_file != NULL)
        rpc_start_timer(log_check, LOG_FILE_CHECK_INTERVAL_MS);
    struct event *stop = rpc_new_event(base, signal_fd, EV_READ, on_stop_signal, base);
    bool v6 = strchr(place->address, ':') != NULL;
    rpc_start_event(stop);
    mon_log_info("listening on %s%s%s:%u", v6 ? "[" : "", place->address, v6 ? "]" : "", port);
    rpc_run_loop(base, 0);
    event_free(log_check);
    event_free(stop);
    /* A call that is stuck in a driver must not keep the process. */
    alarm(STOP_DEADLINE_S);
}

static bool serve(const struct agent_options *options, const struct config *config, const char *key_path,
                  struct mon_error *err)
{
    struct rpc_key key;
    struct place place;
    struct rpc_address address;
    bool key_is_named = options->key_file != NULL || (config != NULL && config->key_file_given);
    if (!choose_place(options, config, &place, err) ||
        !rpc_resolve(place.address, place.port, &address, err) ||
        !obtain_key(key_path, key_is_named, options->insecure, &key, err))
        return false;
    int signal_fd = open_stop_signals();
    if (signal_fd < 0)
        return mon_fail(err, "cannot wait for signals: %s", strerror(errno));
    struct event_base *base = rpc_new_loop();
    struct rpc_tls *tls = rpc_tls_create(&key, err);
    struct service *service =
        tls != NULL ? service_create(base, options->logs ? options->log_directory : NULL, err) : NULL;
    struct rpc_server *server = service != NULL ? rpc_server_create(base, tls, &address.any, address.size,
                                                                    &service_handlers, service, err)
                                                : NULL;
    bool ok = server != NULL;
    if (ok)
        run_until_stopped(base, &place, rpc_server_port(server), options->log_file, signal_fd);
    else if (service != NULL)
        mon_error_set(err, "cannot listen at %s, port %u: %s; choose another with -i or -p", place.address,
                      place.port, err->text);
    rpc_server_destroy(server);
    service_destroy(service);
    rpc_tls_destroy(tls);
    rpc_free_loop(base);
    close(signal_fd);
    return ok;
}

static bool mentions_key_file(const char *path)
{
    static const char name[] = "key_file";
    char *bytes = NULL;
    size_t size = 0;
    struct mon_error ignored;
    if (!mon_read_file(path, CONFIG_MAX_BYTES, &bytes, &size, &ignored))
        return !mon_is_absent(path);
    struct tool_text text = {bytes, size, NULL};
    bool mentions =
        tool_text_decode(&text) != NULL || memmem(text.bytes, text.size, name, strlen(name)) != NULL;
    free(text.owned);
    free(bytes);
    return mentions;
}

/* As upstream's agent, it runs on without one, unless that could put another key in place of the named one.
 */
static bool load_config(const struct agent_options *given, struct config **config, struct mon_error *err)
{
    const char *path = given->file != NULL ? given->file : config_default_path();
    if ((given->file == NULL && mon_is_absent(path)) || config_load(path, config, err))
        return true;
    if (given->key_file == NULL && mentions_key_file(path))
        return mon_fail(err, "%s; it may name the key, so correct it, or give --key-file", err->text);
    mon_log_warning("%s; going on without it", err->text);
    return true;
}

/* By what it holds, since the log is opened before the configuration can say where the key is. */
static bool is_key(const char *path)
{
    struct stat status;
    struct rpc_key key;
    struct mon_error ignored;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && rpc_key_load(path, &key, &ignored) &&
           key.present;
}

static bool open_log(const struct agent_options *given, struct mon_error *err)
{
    if (is_key(given->log_file) ||
        tool_is_same_file(given->log_file, given->file != NULL ? given->file : config_default_path()))
        return mon_fail(err, "%s is a key or the configuration; give --log-file another path",
                        given->log_file);
    return log_file_open(given->log_file, err);
}

int agent_command(int argc, char **argv)
{
    struct agent_options given = {.port = NO_PORT, .log_directory = "/root/output"};
    const struct tool_option options[] = {
        {"-f, --file PATH", "the configuration", .text = &given.file},
        {"-d, --dev IFACE", "listen at this interface's address", .text = &given.interface},
        {"-i, --ip IP", "listen at this address", .text = &given.ip},
        {"-p, --port PORT", "the port: hosts[].rpc_port or 8081; 0 is any", .u32 = &given.port, .max = 65535},
        {"--key-file PATH", "in place of security.key_file", .text = &given.key_file},
        {"--make-key", "create the key file if there is none, and end", .flag = &given.make_key},
        {"--insecure", "with no key, serve anyone and make none", .flag = &given.insecure},
        {"--log-file PATH", "log there; at 16 MiB it becomes PATH.1", .text = &given.log_file},
        {"--pingpong-local-log", "log every probe on this host", .flag = &given.logs},
        {"--pingpong-log-dir PATH", "where; /root/output by default", .text = &given.log_directory},
    };
    struct tool_command_line line = {.usage = usage, TOOL_OPTIONS(options)};
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    rpc_prepare_process();
    /* By default each of the devices' threads would keep an arena of its own. */
    mallopt(M_ARENA_MAX, 2);

    struct mon_error err;
    struct config *config = NULL;
    if ((given.log_file != NULL && !open_log(&given, &err)) || !load_config(&given, &config, &err)) {
        mon_log_error("%s", err.text);
        return MON_EXIT_MISUSE;
    }
    const char *configured_key = config != NULL ? config->key_file : CONFIG_DEFAULT_KEY_FILE;
    char *key_path = mon_expand_home(given.key_file != NULL ? given.key_file : configured_key);
    bool ok = given.make_key ? rpc_key_create(key_path, &err) : serve(&given, config, key_path, &err);
    if (!ok)
        mon_log_error("%s", err.text);
    else if (given.make_key)
        printf("%s\n", key_path);
    free(key_path);
    config_free(config);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}
