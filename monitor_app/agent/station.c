#include "station.h"

#include <stdlib.h>
#include <string.h>

enum {
    PROBLEM_INTERVAL_MS = 60000
};

void unit_log_problem(struct unit *unit, enum unit_lane lane, const char *problem)
{
    uint64_t now_ms = mon_monotonic_ms();
    pthread_mutex_lock(&unit->lock);
    bool due =
        unit->problem_logged_ms[lane] == 0 || now_ms - unit->problem_logged_ms[lane] >= PROBLEM_INTERVAL_MS;
    if (due)
        unit->problem_logged_ms[lane] = now_ms;
    pthread_mutex_unlock(&unit->lock);
    if (due)
        mon_log_warning("device %u: %s", unit->device.config.id, problem);
}

static void read_counters(struct lane_work *work)
{
    struct unit *unit = (struct unit *)work;
    struct timed_reading taken = {0};
    HcommNicDiagCounters counters;
    struct mon_error err;
    if (!device_get_counters(&unit->device, &counters, &err)) {
        counters.present = 0;
        mon_error_prefix(&err, "counters");
        unit_log_problem(unit, LANE_COUNTERS, err.text);
    }
    taken.time_ms = mon_monotonic_ms();
    taken.reading.valid =
        (counters.present & HCOMM_NIC_DIAG_CONGESTION_COUNTERS) == HCOMM_NIC_DIAG_CONGESTION_COUNTERS;
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        taken.reading.values[i] = counters.present & 1U << i ? counters.values[i] : 0;

    pthread_mutex_lock(&unit->lock);
    unit->readings[unit->reading_count++ % RPC_QUEUED_READINGS] = taken;
    unit->sampling_queued = false;
    pthread_mutex_unlock(&unit->lock);
}

struct station *station_create(const struct rpc_message *request, const char *log_directory,
                               struct mon_error *err)
{
    struct station *station = mon_calloc(1, sizeof(*station));
    station->setup = request->setup;
    if (!backend_find(request->setup.backend, &station->backend, err)) {
        free(station);
        return NULL;
    }
    station->unit_count = request->count;
    station->units = mon_calloc(request->count, sizeof(*station->units));
    for (uint32_t i = 0; i < request->count; i++) {
        struct unit *unit = &station->units[i];
        unit->sampling.run = read_counters;
        unit->log.directory = log_directory;
        pthread_mutex_init(&unit->lock, NULL);
        device_init(&unit->device, &station->backend, &station->setup, &request->devices[i]);
        for (size_t lane = 0; lane < UNIT_LANES; lane++)
            lane_init(&unit->lanes[lane]);
    }
    return station;
}

void station_destroy(struct station *station)
{
    if (station == NULL)
        return;
    for (struct unit *unit = station->units; unit < station->units + station->unit_count; unit++) {
        for (size_t lane = 0; lane < UNIT_LANES; lane++)
            lane_finish(&unit->lanes[lane]);
        device_finish(&unit->device);
        host_log_finish(&unit->log);
        pthread_mutex_destroy(&unit->lock);
    }
    free(station->units);
    free(station);
}

const struct unit *station_busy_unit(const struct station *station)
{
    for (struct unit *unit = station->units; unit < station->units + station->unit_count; unit++) {
        for (size_t lane = 0; lane < UNIT_LANES; lane++) {
            if (unit->lanes[lane].unfinished != 0)
                return unit;
        }
    }
    return NULL;
}

bool station_matches(const struct station *station, const struct rpc_message *request)
{
    bool same = station->unit_count == request->count &&
                station->setup.responder_port == request->setup.responder_port &&
                strcmp(station->setup.backend, request->setup.backend) == 0 &&
                strcmp(station->setup.host, request->setup.host) == 0;
    for (uint32_t i = 0; same && i < request->count; i++) {
        const struct rpc_device *own = &station->units[i].device.config;
        same = own->id == request->devices[i].id && strcmp(own->name, request->devices[i].name) == 0;
    }
    return same;
}

void station_sample(struct station *station)
{
    if (!(station->backend.limits.features & HCOMM_NIC_DIAG_HAS_COUNTERS))
        return;
    for (struct unit *unit = station->units; unit < station->units + station->unit_count; unit++) {
        pthread_mutex_lock(&unit->lock);
        struct mon_error err;
        bool queued = unit->sampling_queued || lane_push(&unit->lanes[LANE_COUNTERS], &unit->sampling, &err);
        unit->sampling_queued = queued;
        pthread_mutex_unlock(&unit->lock);
        if (!queued)
            unit_log_problem(unit, LANE_COUNTERS, err.text);
    }
}

struct rpc_reading *station_take_readings(struct station *station, uint64_t seen[RPC_MAX_DEVICES],
                                          uint32_t *count)
{
    struct rpc_reading *readings = NULL;
    *count = 0;
    for (uint32_t i = 0; i < station->unit_count; i++) {
        struct unit *unit = &station->units[i];
        pthread_mutex_lock(&unit->lock);
        if (unit->reading_count - seen[i] > RPC_QUEUED_READINGS)
            seen[i] = unit->reading_count - RPC_QUEUED_READINGS;
        readings = mon_realloc(readings, *count + unit->reading_count - seen[i], sizeof(*readings));
        for (; seen[i] < unit->reading_count; seen[i]++) {
            const struct timed_reading *taken = &unit->readings[seen[i] % RPC_QUEUED_READINGS];
            struct rpc_reading *reading = &readings[(*count)++];
            *reading = taken->reading;
            reading->device = (uint8_t)i;
            reading->age_ms = (uint32_t)(mon_monotonic_ms() - taken->time_ms);
        }
        pthread_mutex_unlock(&unit->lock);
    }
    return readings;
}
