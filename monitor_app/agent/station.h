/* The devices that controllers have opened. They stay open, and answer peers, between controllers. */
#ifndef AGENT_STATION_H
#define AGENT_STATION_H

#include "host_log.h"
#include "lane.h"

/* A slow trace or query must delay neither the probes nor the counters. */
enum unit_lane {
    LANE_QUERY,
    LANE_TRACE,
    LANE_PROBE,
    LANE_COUNTERS,
    UNIT_LANES,
};

struct timed_reading {
    uint64_t time_ms;
    struct rpc_reading reading;
};

struct unit {
    struct lane_work sampling; /* first, so that it leads back to the unit */
    struct device device;
    struct lane lanes[UNIT_LANES];
    atomic_uint overdue[UNIT_LANES]; /* work that has outlived its call; more is not queued behind it */
    struct host_log log;

    pthread_mutex_t lock; /* for what follows */
    bool sampling_queued;
    struct timed_reading readings[RPC_QUEUED_READINGS];
    uint64_t reading_count; /* ever taken; `readings` is a ring of the newest */
    uint64_t problem_logged_ms[UNIT_LANES];
};

struct station {
    struct rpc_setup setup;
    struct backend backend;
    struct unit *units;
    uint32_t unit_count;
};

/* `request` is an OPEN. Nothing is asked of the devices yet. */
struct station *station_create(const struct rpc_message *request, const char *log_directory,
                               struct mon_error *err);
/* Waits for the work that is queued. */
void station_destroy(struct station *station);
/* A unit that has work queued or in hand, or NULL. */
const struct unit *station_busy_unit(const struct station *station);
bool station_matches(const struct station *station, const struct rpc_message *request);

/* Has every device read its counters. A full queue drops its oldest reading. */
void station_sample(struct station *station);
/* The readings after `seen`, which has a count for each device and moves past them. Free the result. */
struct rpc_reading *station_take_readings(struct station *station, uint64_t seen[RPC_MAX_DEVICES],
                                          uint32_t *count);

/* A warning, at most once a minute for each lane. */
void unit_log_problem(struct unit *unit, enum unit_lane lane, const char *problem);

#endif
