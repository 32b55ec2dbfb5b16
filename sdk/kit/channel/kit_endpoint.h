/* The part of an endpoint that every transport shares. */
#ifndef KIT_ENDPOINT_H
#define KIT_ENDPOINT_H

#include <pthread.h>

#include "kit_reactor.h"
#include "kit_runtime.h"
#include "kit_tokens.h"

struct diag_port;
struct kit_listener;
struct kit_registration;

struct kit_endpoint_state {
    const struct kit_runtime *runtime;
    uint64_t id; /* random; tells peers apart whose virtual addresses coincide */
    uint64_t connect_timeout_ns;
    uint64_t peer_timeout_ns;
    struct kit_reactor *reactor;
    struct kit_regions regions; /* registered here */
    _Atomic uint64_t newest_id; /* the greatest id that has been among them */

    _Atomic bool device_failed;          /* for good */
    _Atomic uint64_t impatient_until_ns; /* until then, no destroy lingers */

    /* Set by the first diagnostic call that leaves something to release. */
    _Atomic(struct diag_port *) diag_port;
    void (*_Atomic release_diag)(struct kit_endpoint_state *endpoint);

    /* Under the reactor's lock. */
    struct kit_tokens tokens;
    struct kit_registration **registrations; /* by rising id */
    size_t registration_count;
    size_t registration_capacity;
    struct kit_list peers;
    struct kit_list channels;
    struct kit_list dialling;      /* handshakes as a client, oldest first */
    struct kit_listener *listener; /* behind getListenPort */
    size_t references;             /* the host's handle, and each channel */
    bool started;                  /* endpoint_init has been called */

    _Alignas(64) struct kit_endpoint face; /* last, as the plugin's own endpoint goes on from it */
};

static inline struct kit_endpoint_state *kit_endpoint_state_of(struct kit_endpoint *face)
{
    return KIT_CONTAINER(face, struct kit_endpoint_state, face);
}

#endif
