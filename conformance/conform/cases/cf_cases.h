/* The cases. Each runs in its workers and returns if its rule holds; what it leaves open is then closed. */
#ifndef CF_CASES_H
#define CF_CASES_H

#include "cf_world.h"

enum cf_resource {
    CF_HEAP,
    CF_FILES,
    CF_THREADS,
    CF_MAPPINGS,
    CF_RESOURCE_COUNT
};

/* What is going on when the peer is killed. */
enum cf_death {
    CF_DEATH_WHEN_IDLE,
    CF_DEATH_IN_LONG_TRANSFER,
    CF_DEATH_IN_SHORT_TRANSFERS,
    CF_DEATH_OF_READER
};

/* What goes wrong with the device, and with which transfers. case_faults.c has a row for each. */
enum cf_mishap {
    CF_WRITE_FAILS,
    CF_READ_FAILS,
    CF_ONE_OF_MANY_WRITES_FAILS,
    CF_ONE_OF_MANY_READS_FAILS,
    CF_SIGNALLING_WRITE_FAILS,
    CF_REDUCTION_FAILS,
    CF_STRIPE_FAILS,
    CF_SHORT_FLAP,
    CF_LONG_FLAP,
    CF_FLAP_AT_TARGET,
    CF_QUEUE_DIES,
    CF_COMPLETION_QUEUE_DIES,
    CF_DEVICE_DIES,
    CF_DEVICE_DIES_AT_TARGET,
    CF_WRITE_FAILS_BEFORE_POLL
};

/* What HIXL relies on, beyond the descriptors and the order of its calls. */
enum cf_reliance {
    CF_ON_SESSION,
    CF_ON_OWNERS_ADDRESS,
    CF_ON_LONE_READ
};

#define CASE(rule, function, ...) void cf_case_##function(struct cf_world *w);
#define AGAIN(rule, function, ...)
#include "cf_cases.def"
#undef CASE
#undef AGAIN

/* Tries to create an endpoint at addresses that no host has, and destroys any that is made. */
void cf_try_unusable_endpoints(struct cf_world *w);

/* Creates channel 0, which no peer will join, polls it, and destroys it. */
void cf_abandon_channel(struct cf_world *w, uint32_t side, uint16_t port);

/* The same, as a server whose port another socket holds. False if no socket can hold the endpoint's address.
 */
bool cf_abandon_on_taken_port(struct cf_world *w);

#endif
