/* One request, shared out among the devices that it names. Only the event loop's thread calls these. */
#ifndef AGENT_JOB_H
#define AGENT_JOB_H

#include "station.h"

struct job;

/* Takes `request`, whose tasks name only devices of `station`. Each device adds 1 to `wake_fd` as it ends. */
struct job *job_start(struct station *station, struct rpc_message *request, int wake_fd);
const struct rpc_message *job_request(const struct job *job);
bool job_is_finished(const struct job *job);

/* Fills `reply` with the results so far: the rest are RPC_BUSY. Free `reply->items` before the job. */
void job_collect(const struct job *job, struct rpc_message *reply);

/* Asks the devices to stop. When `overdue`, they take no more such work until they have. */
void job_cancel(struct job *job, bool overdue);

/* Only when finished. */
void job_free(struct job *job);

#endif
