/* What hcomm-perf is compared with, other than UCX: the same work, timed in the same way. */
#ifndef PEERS_H
#define PEERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct peer_side {
    const char *name;
    bool leads;
    int control_fd;
    size_t bytes;
    uint8_t *out, *in;
};

/* Each moves one message, and spins until it can. */
struct peer {
    void (*open)(const struct peer_side *side);
    void (*send)(const struct peer_side *side);
    void (*receive)(const struct peer_side *side);
    void (*close)(void);
};

extern const struct peer peer_socket, peer_cache_line, peer_fabric;

_Noreturn void peer_fail(const char *what);
#define peer_require(condition, what) ((condition) ? (void)0 : peer_fail(what))

void peer_swap(const struct peer_side *side, const void *mine, void *theirs, size_t bytes);
void peer_share_line(void); /* before the fork */

#endif
