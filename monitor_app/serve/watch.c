#include "watch.h"

#include <stdlib.h>

#include "retention.h"
#include "watch_check.h"
#include "watch_http.h"
#include "watch_metrics.h"
#include "watch_view.h"

enum {
    DEFAULT_CHECK_TURNS = 10,
    MAX_CHECK_TURNS = 100000,
    DEFAULT_METRIC_LINKS = 1024,
    DEFAULT_METRIC_INCIDENTS = 100,
    MAX_METRIC_LINKS = 65536,
    MAX_METRIC_INCIDENTS = 10000,
    LEAST_RETENTION_BYTES = 64 << 10,
};

#define MAX_BYTES 1e18

struct watch {
    struct watch_options options;
    struct watch_check_settings check_settings;
    struct retention_options retention_options;
    struct watch_metrics metrics;
    uint64_t turn_limit;
    const struct topology *topo;
    struct watch_http *http;
    struct watch_view *view;
    struct watch_check *check;
    struct retention *retention;
};

/* A number of GiB written without its unit would remove every earlier run. */
static bool check_retention(const struct config *config, uint64_t limit_bytes, struct mon_error *err)
{
    return limit_bytes == 0 || limit_bytes >= LEAST_RETENTION_BYTES ||
           mon_fail(err,
                    "%s: retention.limit is %llu bytes, under the least of 64 KiB; give it a unit, as in "
                    "\"10 GiB\"",
                    config->path, (unsigned long long)limit_bytes);
}

static bool read_settings(struct watch *watch, const struct config *config, struct mon_error *err)
{
    static const struct config_key check_keys[] = {
        {"turns", CONFIG_U32, offsetof(struct watch_check_settings, turns), 1, MAX_CHECK_TURNS},
        {"min_coverage", CONFIG_DOUBLE, offsetof(struct watch_check_settings, min_coverage), 0, 1},
    };
    static const struct config_key retention_keys[] = {
        {"limit", CONFIG_BYTES, offsetof(struct retention_options, limit_bytes), 0, MAX_BYTES},
        {"rotate", CONFIG_BYTES, offsetof(struct retention_options, rotate_bytes), 0, MAX_BYTES},
    };
    static const struct config_key metrics_keys[] = {
        {"max_links", CONFIG_U32, offsetof(struct watch_metrics, max_links), 0, MAX_METRIC_LINKS},
        {"max_incidents", CONFIG_U32, offsetof(struct watch_metrics, max_incidents), 0, MAX_METRIC_INCIDENTS},
    };
    watch->check_settings = (struct watch_check_settings){DEFAULT_CHECK_TURNS, 1};
    watch->retention_options = (struct retention_options){.limit_bytes = RETENTION_DEFAULT_LIMIT_BYTES,
                                                          .rotate_bytes = RETENTION_DEFAULT_ROTATE_BYTES};
    watch->metrics.max_links = DEFAULT_METRIC_LINKS;
    watch->metrics.max_incidents = DEFAULT_METRIC_INCIDENTS;
    return config_read_keys(config, config_lookup(config, "probe.check"), "probe.check", check_keys,
                            MON_COUNT(check_keys), &watch->check_settings, err) &&
           config_read_keys(config, config_lookup(config, "retention"), "retention", retention_keys,
                            MON_COUNT(retention_keys), &watch->retention_options, err) &&
           check_retention(config, watch->retention_options.limit_bytes, err) &&
           config_read_keys(config, config_lookup(config, "prometheus"), "prometheus", metrics_keys,
                            MON_COUNT(metrics_keys), &watch->metrics, err);
}

bool watch_check_config(const struct config *config, struct mon_error *err)
{
    return read_settings(&(struct watch){0}, config, err);
}

struct watch *watch_create(const struct config *config, const struct watch_options *options,
                           struct mon_error *err)
{
    struct watch *watch = mon_calloc(1, sizeof(*watch));
    watch->options = *options;
    watch->metrics.start_time_s = mon_unix_seconds();
    bool ok = read_settings(watch, config, err);
    if (ok && options->metrics_listen != NULL) {
        watch->http = watch_http_start(options->metrics_listen, WATCH_HTTP_TIMEOUT_S,
                                       watch_metrics_before_turns(&watch->metrics), err);
        ok = watch->http != NULL;
    }
    if (!ok) {
        free(watch);
        return NULL;
    }
    watch->turn_limit = options->check ? watch->check_settings.turns : config->pingpong.turns;
    /* Upstream's scripts read only the live files, and expect a run of so many turns to be all there. */
    struct retention_options *retention = &watch->retention_options;
    bool asks_to_rotate = config_lookup(config, "retention.rotate") != NULL && retention->rotate_bytes != 0;
    retention->rotates_late = watch->turn_limit != 0 && !asks_to_rotate;
    retention->removes_nothing = options->check;
    return watch;
}

uint64_t watch_turn_limit(const struct watch *watch)
{
    return watch->turn_limit;
}

double watch_min_coverage(const struct watch *watch)
{
    return watch->check_settings.min_coverage;
}

FILE *watch_echo(const struct watch *watch)
{
    return watch->options.check || watch_view_is_terminal(watch->options.out) ? NULL : watch->options.out;
}

void watch_make_room(const struct watch *watch, const char *output_dir)
{
    retention_make_room(output_dir, &watch->retention_options);
}

bool watch_begin(struct watch *watch, const char *run_dir, const struct topology *topo, struct mon_error *err)
{
    watch->retention = retention_start(run_dir, &watch->retention_options, err);
    if (watch->retention == NULL)
        return false;
    watch->topo = topo;
    /* The verdict is a check's only result; its turns are progress. */
    watch->view =
        watch_view_create(watch->options.check ? stderr : watch->options.out, topo, watch->turn_limit);
    if (watch->options.check)
        watch->check = watch_check_create(&watch->check_settings, topo);
    return true;
}

bool watch_turn(struct watch *watch, struct rundir *run, const struct assessment *result,
                struct mon_error *err)
{
    watch_view_turn(watch->view, result);
    if (watch->check != NULL)
        watch_check_turn(watch->check, result);
    if (watch->http != NULL)
        watch_http_publish(watch->http, watch_metrics_turn(&watch->metrics, watch->topo, run, result));
    bool rotated = false;
    return retention_after_turn(watch->retention, result->turn, &rotated, err) &&
           (!rotated || rundir_reopen(run, err));
}

int watch_finish(struct watch *watch)
{
    if (watch == NULL)
        return MON_EXIT_GOOD;
    watch_view_destroy(watch->view);
    watch_http_stop(watch->http);
    retention_finish(watch->retention);
    int status = watch->options.check ? watch_check_finish(watch->check, watch->options.out) : MON_EXIT_GOOD;
    free(watch);
    return status;
}
