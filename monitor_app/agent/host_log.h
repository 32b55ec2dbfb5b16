/* --pingpong-local-log: upstream's files of every packet, in DIR/npuID/. */
#ifndef AGENT_HOST_LOG_H
#define AGENT_HOST_LOG_H

#include "device.h"

struct host_log {
    const char *directory; /* NULL for no log */
    char *targets;         /* of the last turn */
    uint64_t last_name_ms;
    int64_t bytes_until_prune;
};

/* Writes the turn's file, after a set-up file if the targets have changed. Old files make room. */
bool host_log_turn(struct host_log *log, struct device *device, const struct probe_batch *batch,
                   struct mon_error *err);
void host_log_finish(struct host_log *log);

#endif
