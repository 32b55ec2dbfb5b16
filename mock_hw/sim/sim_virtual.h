/* Runs the "network.traffic" of a fabric file in virtual time, so that the results repeat exactly. */
#ifndef SIM_VIRTUAL_H
#define SIM_VIRTUAL_H

#include "sim_settings.h"

enum {
    SIM_MAX_TRANSFERS = 1024
};

struct sim_transfer {
    uint32_t from, to;
    uint64_t bytes;
    uint64_t start_ns;
    /* Results. */
    uint64_t delivered_bytes; /* in order, and as they were sent */
    uint64_t end_ns;          /* when the last of those arrived */
    uint64_t retransmits, reordered;
    bool corrupt;
};

struct sim_link_totals {
    uint64_t data_packets;  /* that it accepted */
    uint64_t other_packets; /* acknowledgements and control packets */
    uint64_t overflows;     /* packets that found the queue full */
    uint64_t losses;        /* to faults */
    uint64_t deepest_bytes;
};

struct sim_outcome {
    struct sim_transfer *transfers;
    uint32_t transfer_count;
    struct sim_link_totals *links; /* one for each link of the fabric */
    uint64_t refused;              /* packets that a stage dropped or spoilt */
    uint64_t end_ns;
    bool complete; /* every byte arrived intact within the limit */
};

/* False, with @error, if it could not run. Call sim_outcome_free() either way. */
bool sim_virtual_run(struct fabric *fabric, const struct sim_settings *settings, uint64_t limit_ns,
                     struct sim_outcome *outcome, struct fabric_error *error);
void sim_outcome_free(struct sim_outcome *outcome);

#endif
