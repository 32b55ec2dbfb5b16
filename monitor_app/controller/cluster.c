#include "cluster.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mon_file.h"
#include "mon_text.h"

enum {
    FIRST_BACKOFF_MS = 100,
    MAX_BACKOFF_MS = 5000,
    MAX_REOPEN_BACKOFF_MS = 30000,
    START_GRACE_MS = 1500, /* for agents that were started a moment ago */
    /* Thousands of handshakes at once would advance in step on a busy controller, and all miss their
     * deadline. */
    MAX_GREETINGS = 128,
    OPEN_DEADLINE_MS = 60000,
    PROBLEM_INTERVAL_MS = 60000,
};

_Static_assert((int)CONFIG_MAX_DEVICES <= (int)TOPO_MAX_DEVICES, "what `topo` writes, `probe` must read");

struct topology *cluster_configured_topology(const struct config *config)
{
    struct topology *topo = topo_create();
    for (size_t i = 0; i < config->scope_count; i++) {
        const struct config_host *host = &config->hosts[config->scope[i]];
        topo_add_host(topo, host->ip);
        for (size_t slot = 0; slot < host->device_count; slot++) {
            char id[TOPO_ID_SIZE];
            snprintf(id, sizeof(id), "%u", host->devices[slot]);
            topo_add_device(topo, id);
        }
    }
    return topo;
}

struct rpc_message cluster_request(const struct cluster *cluster, enum rpc_call call, uint64_t deadline_ms)
{
    const struct config *config = cluster->config;
    return (struct rpc_message){
        .call = (uint8_t)call,
        .work = {.deadline_ms = deadline_ms < UINT32_MAX ? (uint32_t)deadline_ms : UINT32_MAX,
                 .times = config->pingpong.times,
                 .interval_ms = config->pingpong.interval_ms,
                 .timeout_ms = config->timeout_ms,
                 .payload_bytes = config->pingpong.payload_len,
                 .traffic_class = (uint8_t)config->tc,
                 .service_level = (uint8_t)config->sl}};
}

struct rpc_task cluster_task(const struct cluster *cluster, uint32_t device, uint32_t peer, uint16_t sport)
{
    const struct topology *topo = cluster->topo;
    struct rpc_task task = {
        .device = (uint8_t)(device - topo->hosts[topo->devices[device].host].first_device), .sport = sport};
    mon_copy_text(task.peer.text, sizeof(task.peer.text), topo->devices[peer].ip);
    return task;
}

void cluster_note_problem(struct cluster_host *host, const struct rpc_message *reply)
{
    if (reply == NULL || reply->text[0] == '\0' || mon_monotonic_ms() < host->quiet_until_ms)
        return;
    host->quiet_until_ms = mon_monotonic_ms() + PROBLEM_INTERVAL_MS;
    mon_log_warning("%s: %s", host->config->ip, reply->text);
}

static void retry_later(struct cluster_host *host, uint32_t max_ms)
{
    host->backoff_ms = host->backoff_ms < max_ms ? host->backoff_ms : max_ms;
    rpc_start_timer(host->retry, host->backoff_ms);
    host->backoff_ms *= 2;
}

static void log_absence(const struct cluster_host *host)
{
    mon_log_warning("%s: no usable agent at port %u: %s", host->config->ip, host->config->rpc_port,
                    host->problem);
}

static void on_connection_end(void *arg, const char *reason)
{
    struct cluster_host *host = arg;
    bool news = host->problem == NULL || strcmp(host->problem, reason) != 0;
    if (host->ready) {
        host->cluster->ready_count--;
        host->cluster->departures++;
        host->backoff_ms = FIRST_BACKOFF_MS;
    }
    host->ready = false;
    host->tried = true;
    host->session++;
    free(host->problem);
    host->problem = mon_strdup(reason);
    if (news && !host->cluster->starting)
        log_absence(host);
    retry_later(host, MAX_BACKOFF_MS);
}

/* Returns whether the device is fully usable. */
static bool take_port(struct cluster_host *host, uint32_t slot, const struct rpc_port *port)
{
    struct cluster *cluster = host->cluster;
    struct cluster_device *device = &cluster->devices[cluster->topo->hosts[host->index].first_device + slot];
    if (host->ready && port->outcome == RPC_BUSY)
        return device->responding;
    bool was_usable = host->ready && device->responding;
    device->open = port->outcome == RPC_DONE;
    device->responding = device->open && port->responding;
    device->address = port->address;
    uint8_t *bytes = mon_realloc((void *)device->region.bytes, port->region.size, 1);
    device->region =
        (struct rpc_region){memcpy(bytes, port->region.bytes, port->region.size), port->region.size};
    cluster->openings += device->responding && !was_usable;
    if (!device->responding && !device->reported)
        mon_log_warning("%s: device %u %s: %s", host->config->ip, host->config->devices[slot],
                        device->open ? "cannot answer probes" : "is not available",
                        port->outcome == RPC_BUSY ? "its back end did not return in time" : port->problem);
    device->reported = !device->responding;
    return device->responding;
}

static void on_opened(void *arg, const struct rpc_message *reply)
{
    struct cluster_host *host = arg;
    struct cluster *cluster = host->cluster;
    bool whole = true;
    if (reply == NULL)
        return;
    for (uint32_t slot = 0; slot < reply->count; slot++)
        whole &= take_port(host, slot, &reply->ports[slot]);
    if (!host->ready && host->problem != NULL && !cluster->starting)
        mon_log_info("%s: its agent is back", host->config->ip);
    if (!host->ready)
        host->backoff_ms = FIRST_BACKOFF_MS;
    free(host->problem);
    host->problem = NULL;
    cluster->limits = reply->limits;
    cluster->ready_count += !host->ready;
    host->ready = host->tried = true;
    if (!whole)
        retry_later(host, MAX_REOPEN_BACKOFF_MS);
}

static void open_devices(struct cluster_host *host)
{
    const struct config_host *own = host->config;
    struct rpc_message request = cluster_request(host->cluster, RPC_OPEN, OPEN_DEADLINE_MS);
    mon_copy_text(request.setup.backend, sizeof(request.setup.backend), host->cluster->config->backend);
    mon_copy_text(request.setup.host, sizeof(request.setup.host), own->rpc_address);
    request.setup.responder_port = (uint16_t)host->cluster->config->responder_port;
    request.wants_counters = host->cluster->wants_counters;
    request.count = (uint32_t)own->device_count;
    request.devices = mon_calloc(request.count, sizeof(*request.devices));
    for (uint32_t slot = 0; slot < request.count; slot++) {
        request.devices[slot].id = own->devices[slot];
        if (own->interface_count != 0)
            mon_copy_text(request.devices[slot].name, RPC_NAME_SIZE, own->interfaces[own->devices[slot]]);
    }
    rpc_client_call(host->client, &request, on_opened, host);
    free(request.devices);
}

static void connect_waiting(struct cluster *cluster);

static void on_greeted(void *arg, const struct rpc_message *reply)
{
    struct cluster_host *host = arg;
    host->cluster->greeting_count--;
    connect_waiting(host->cluster);
    if (reply != NULL)
        open_devices(host);
}

/* An agent of this account that starts after its controller makes the default key. */
static void look_for_key(struct cluster *cluster)
{
    struct rpc_key key;
    struct mon_error ignored;
    char *path = mon_expand_home(cluster->config->key_file);
    cluster->has_key = rpc_key_load(path, &key, &ignored) && key.present;
    if (cluster->has_key)
        rpc_tls_set_key(cluster->tls, &key);
    free(path);
}

static void connect_waiting(struct cluster *cluster)
{
    while (cluster->first_waiting != NULL && cluster->greeting_count < MAX_GREETINGS) {
        struct cluster_host *host = cluster->first_waiting;
        struct mon_error err;
        cluster->first_waiting = host->next_waiting;
        if (!cluster->has_key && cluster->ready_count == 0)
            look_for_key(cluster);
        if (rpc_client_connect(host->client, &host->address.any, host->address.size, on_greeted, host, &err))
            cluster->greeting_count++;
        else
            on_connection_end(host, err.text);
    }
}

static void on_retry(int fd, short what, void *arg)
{
    struct cluster_host *host = arg;
    struct mon_error err;
    (void)fd, (void)what;
    if (host->ready) {
        open_devices(host);
    } else if (host->address.size == 0 &&
               !rpc_resolve(host->config->rpc_address, host->config->rpc_port, &host->address, &err)) {
        on_connection_end(host, err.text);
        /* The resolver holds up every other host, so it is asked seldom. */
        rpc_start_timer(host->retry, PROBLEM_INTERVAL_MS);
    } else {
        struct cluster *cluster = host->cluster;
        *(cluster->first_waiting != NULL ? &cluster->last_waiting->next_waiting : &cluster->first_waiting) =
            host;
        cluster->last_waiting = host;
        host->next_waiting = NULL;
        connect_waiting(cluster);
    }
}

static struct rpc_tls *load_key(const struct config *config, bool *has_key, struct mon_error *err)
{
    static const char advice[] = "copy the agents' key there, or start them with `hcomm-monitor deploy`";
    struct rpc_key key;
    char *path = mon_expand_home(config->key_file);
    bool ok = rpc_key_load(path, &key, err);
    if (ok && !key.present && config->key_file_given)
        ok = mon_fail(err, "there is no key in %s; %s", path, advice);
    else if (ok && !key.present)
        mon_log_warning("there is no key in %s, so only --insecure agents will answer; %s", path, advice);
    *has_key = key.present;
    free(path);
    return ok ? rpc_tls_create(&key, err) : NULL;
}

static void on_alarm(int fd, short what, void *arg)
{
    (void)fd, (void)what, (void)arg;
}

struct cluster *cluster_create(const struct config *config, struct topology *topo, bool wants_counters,
                               struct mon_error *err)
{
    bool has_key = false;
    struct rpc_tls *tls = load_key(config, &has_key, err);
    if (tls == NULL)
        return NULL;
    struct cluster *cluster = mon_calloc(1, sizeof(*cluster));
    *cluster = (struct cluster){.config = config,
                                .topo = topo,
                                .hosts = mon_calloc(topo->host_count, sizeof(*cluster->hosts)),
                                .devices = mon_calloc(topo->device_count, sizeof(*cluster->devices)),
                                .base = rpc_new_loop(),
                                .tls = tls,
                                .has_key = has_key,
                                .wants_counters = wants_counters};
    cluster->alarm = rpc_new_event(cluster->base, -1, 0, on_alarm, NULL);
    for (uint32_t i = 0; i < topo->host_count; i++) {
        struct cluster_host *host = &cluster->hosts[i];
        host->cluster = cluster;
        host->config = &config->hosts[config->scope[i]];
        host->index = i;
        host->backoff_ms = FIRST_BACKOFF_MS;
        host->retry = rpc_new_event(cluster->base, -1, 0, on_retry, host);
        host->client = rpc_client_create(cluster->base, tls, config->rpc_timeout_ms, on_connection_end, host);
    }
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    for (uint32_t i = 0; i < cluster->topo->host_count; i++) {
        rpc_client_destroy(cluster->hosts[i].client);
        event_free(cluster->hosts[i].retry);
        free(cluster->hosts[i].problem);
    }
    for (uint32_t i = 0; i < cluster->topo->device_count; i++)
        free((void *)cluster->devices[i].region.bytes);
    for (size_t i = 0; i < MON_COUNT(cluster->signals) && cluster->signals[i] != NULL; i++)
        event_free(cluster->signals[i]);
    event_free(cluster->alarm);
    rpc_free_loop(cluster->base);
    rpc_tls_destroy(cluster->tls);
    free(cluster->devices);
    free(cluster->hosts);
    free(cluster);
}

static void on_signal(int number, short what, void *arg)
{
    struct cluster *cluster = arg;
    (void)number, (void)what;
    cluster->interrupted = true;
}

void cluster_catch_signals(struct cluster *cluster)
{
    static const int numbers[MON_COUNT(cluster->signals)] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < MON_COUNT(numbers); i++) {
        cluster->signals[i] = rpc_new_event(cluster->base, numbers[i], EV_SIGNAL, on_signal, cluster);
        rpc_start_event(cluster->signals[i]);
    }
}

void cluster_step(struct cluster *cluster, uint64_t until_ms)
{
    uint64_t now_ms = mon_monotonic_ms();
    if (until_ms != 0)
        rpc_start_timer(cluster->alarm, until_ms > now_ms ? until_ms - now_ms : 0);
    rpc_run_loop(cluster->base, EVLOOP_ONCE);
}

bool cluster_wait(struct cluster *cluster, const uint32_t *pending)
{
    while (*pending != 0 && !cluster->interrupted)
        cluster_step(cluster, 0);
    return !cluster->interrupted;
}

void cluster_connect(struct cluster *cluster)
{
    uint32_t count = cluster->topo->host_count;
    uint64_t grace_end_ms = mon_monotonic_ms() + START_GRACE_MS;
    uint32_t untried = 0;
    cluster->starting = true;
    for (uint32_t i = 0; i < count; i++)
        on_retry(-1, 0, &cluster->hosts[i]);
    while (cluster->ready_count < count && !cluster->interrupted) {
        while (untried < count && cluster->hosts[untried].tried)
            untried++;
        bool in_grace = mon_monotonic_ms() < grace_end_ms;
        if (untried == count && !in_grace)
            break;
        cluster_step(cluster, in_grace ? grace_end_ms : 0);
    }
    cluster->starting = false;
    for (uint32_t i = 0; i < count; i++) {
        if (cluster->hosts[i].problem != NULL)
            log_absence(&cluster->hosts[i]);
    }
}
