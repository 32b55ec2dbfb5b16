/* Makes a fabric from its file, and follows changes to the file. */
#include "fabric_internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S 1000000000

static int64_t timespec_ns(struct timespec time)
{
    return (int64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void read_links(struct fabric *fabric, struct tool_node links)
{
    tool_keys(links, TOOL_WORDS("gbps", "fabric_gbps", "delay_us", "delay_spread", "queue_kib", "loss"));
    const double gbps = tool_number(tool_member(links, "gbps"), 0.001, 100000, 100);
    fabric->access_bits_per_s = (uint64_t)(gbps * 1e9);
    fabric->fabric_bits_per_s =
        (uint64_t)(tool_number(tool_member(links, "fabric_gbps"), 0.001, 100000, gbps) * 1e9);
    fabric->delay_ns = tool_number(tool_member(links, "delay_us"), 0, 1e6, 1) * 1e3;
    fabric->delay_spread = tool_number(tool_member(links, "delay_spread"), 0, 1, 0.05);
    fabric->queue_bytes = (uint32_t)tool_uint(tool_member(links, "queue_kib"), 16, 1 << 20, 512) * 1024;
    fabric->loss = tool_number(tool_member(links, "loss"), 0, 1, 0);
}

static void read_noise(struct fabric_noise *noise, struct tool_node node)
{
    tool_keys(node, TOOL_WORDS("jitter_us", "sigma", "spike_probability", "spike_us", "spike_alpha"));
    noise->jitter_ns = tool_number(tool_member(node, "jitter_us"), 0, 1e6, 0.3) * 1e3;
    noise->sigma = tool_number(tool_member(node, "sigma"), 0, 3, 0.5);
    noise->spike_probability = tool_number(tool_member(node, "spike_probability"), 0, 1, 0.0025);
    noise->spike_ns = tool_number(tool_member(node, "spike_us"), 0, 1e6, 5) * 1e3;
    noise->spike_alpha = tool_number(tool_member(node, "spike_alpha"), 0.5, 10, 1.5);
}

static void read_switch_flag(struct fabric *fabric, struct tool_node names, enum fabric_switch_flag flag)
{
    const size_t count = tool_length(names, FABRIC_MAX_SWITCHES);
    for (size_t i = 0; i < count; i++) {
        const uint32_t index = fabric_read_switch(fabric, tool_item(names, i));
        if (index != FABRIC_NONE)
            fabric->switch_flags[index] |= (uint8_t)flag;
    }
}

/* -1 when the file has none. */
static int64_t read_epoch_ns(struct tool_node network)
{
    const double epoch_s = tool_number(tool_member(network, "epoch"), 0, 4e9, -1);
    return epoch_s < 0 ? -1 : (int64_t)(epoch_s * 1e9);
}

/* @config takes the error. */
static struct fabric *from_config(struct mock_config *config)
{
    const struct tool_node network = mock_section(config, "network");
    struct fabric *fabric = calloc(1, sizeof(*fabric));

    if (fabric == NULL) {
        tool_fail(network, "out of memory");
        return NULL;
    }
    tool_keys(network,
              TOOL_WORDS("topology", "links", "noise", "faults", "epoch", "no_lldp", "silent", "unnumbered",
                         "other_port", "spray", "rail_only", "nic", "stages", "traffic"));
    fabric->seed = config->seed;
    fabric->epoch_ns = read_epoch_ns(network);
    read_links(fabric, tool_member(network, "links"));
    read_noise(&fabric->noise, tool_member(network, "noise"));
    fabric_read_topology(fabric, tool_member(network, "topology"));
    if (mock_config_error(config) == NULL) {
        read_switch_flag(fabric, tool_member(network, "no_lldp"), FABRIC_NO_LLDP);
        read_switch_flag(fabric, tool_member(network, "silent"), FABRIC_SILENT);
        read_switch_flag(fabric, tool_member(network, "unnumbered"), FABRIC_UNNUMBERED);
        read_switch_flag(fabric, tool_member(network, "other_port"), FABRIC_OTHER_PORT);
        fabric->sprays = tool_bool(tool_member(network, "spray"), false);
        fabric->rail_only = tool_bool(tool_member(network, "rail_only"), false);
        fabric_read_faults(fabric, tool_member(network, "faults"));
    }
    if (mock_config_error(config) == NULL)
        return fabric;
    fabric_free(fabric);
    return NULL;
}

void fabric_check_config(struct mock_config *config)
{
    fabric_free(from_config(config));
}

/* Takes @config over, whatever the outcome. */
static struct fabric *adopt(struct mock_config *config, struct fabric_error *error)
{
    struct fabric *fabric = mock_config_error(config) == NULL ? from_config(config) : NULL;
    if (fabric == NULL) {
        snprintf(error->text, sizeof(error->text), "%s", config->document.error);
        mock_config_free(config);
        return NULL;
    }
    fabric->config = *config;
    return fabric;
}

struct fabric *fabric_parse(const char *text, size_t length, struct fabric_error *error)
{
    struct mock_config config;
    mock_config_parse(&config, "fabric", text, length);
    return adopt(&config, error);
}

struct fabric *fabric_open(const char *path, struct fabric_error *error)
{
    struct mock_config config;
    struct stat version = {0};

    if (path == NULL)
        path = secure_getenv(MOCK_FABRIC_ENV);
    if (path == NULL || path[0] == '\0') {
        mock_config_from_env(&config);
        return adopt(&config, error);
    }
    /* Before reading, so that a change in between is seen by the next refresh. */
    const int stat_error = stat(path, &version) == 0 ? 0 : errno;
    mock_config_load(&config, path);
    struct fabric *fabric = adopt(&config, error);
    if (fabric == NULL)
        return NULL;
    fabric->version = version;
    fabric->path = realpath(path, NULL);
    /* A pipe has no path, and cannot change. */
    const int cause = stat_error != 0 ? stat_error : fabric->path == NULL && errno != ENOENT ? errno : 0;
    if (cause != 0) {
        snprintf(error->text, sizeof(error->text), "%.400s: cannot watch the fabric file: %s", path,
                 strerror(cause));
        fabric_free(fabric);
        return NULL;
    }
    return fabric;
}

static bool same_version(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           timespec_ns(a->st_mtim) == timespec_ns(b->st_mtim);
}

bool fabric_refresh(struct fabric *fabric, struct fabric_error *error)
{
    struct stat version;

    if (fabric->path == NULL || stat(fabric->path, &version) != 0 || same_version(&version, &fabric->version))
        return true;
    struct fabric *fresh = fabric_open(fabric->path, error);
    const bool fits = fresh != NULL && fresh->hosts == fabric->hosts && fresh->devices == fabric->devices &&
                      fresh->switches == fabric->switches && fresh->cables == fabric->cables &&
                      memcmp(fresh->cable, fabric->cable, fabric->cables * sizeof(*fabric->cable)) == 0;
    if (fits) {
        const struct fabric_schedule old = fabric->schedule;
        fabric->schedule = fresh->schedule;
        fresh->schedule = old;
        fabric->epoch_ns = fresh->epoch_ns;
    } else {
        if (fresh != NULL)
            snprintf(error->text, sizeof(error->text),
                     "%.400s: the topology changed while in use; restart the program to take it",
                     fabric->path);
        /* The old faults keep their old clock. */
        if (fabric->epoch_ns < 0)
            fabric->epoch_ns = timespec_ns(fabric->version.st_mtim);
    }
    fabric->version = version;
    fabric_free(fresh);
    return fits;
}

int64_t fabric_now_ns(const struct fabric *fabric)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ns(now) -
           (fabric->epoch_ns >= 0 ? fabric->epoch_ns : timespec_ns(fabric->version.st_mtim));
}

uint64_t fabric_seed(const struct fabric *fabric)
{
    return fabric->seed;
}

struct mock_config *fabric_config(struct fabric *fabric)
{
    return &fabric->config;
}

void fabric_free(struct fabric *fabric)
{
    if (fabric == NULL)
        return;
    mock_config_free(&fabric->config);
    free(fabric->path);
    free(fabric->schedule.faults);
    free(fabric->schedule.touches);
    free(fabric->switch_flags);
    free(fabric->device_port);
    free(fabric->exits);
    free(fabric->first_exit);
    free(fabric->cable);
    free(fabric->distances);
    free(fabric);
}
