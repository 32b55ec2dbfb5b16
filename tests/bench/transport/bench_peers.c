/* Usage: bench_peers memcpy|line|socket|fabric:PROVIDER lat|bw BYTES CPU CPU MILLISECONDS */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit_base.h"
#include "peers.h"

enum {
    MAX_SAMPLES = 1 << 22,
    LIMIT_S = 120
};

static float samples_ns[MAX_SAMPLES];
static size_t sample_count;

void peer_fail(const char *what)
{
    fprintf(stderr, "bench_peers: failed: %s\n", what);
    exit(1);
}

void peer_swap(const struct peer_side *side, const void *mine, void *theirs, size_t bytes)
{
    peer_require(write(side->control_fd, mine, bytes) == (ssize_t)bytes &&
                     recv(side->control_fd, theirs, bytes, MSG_WAITALL) == (ssize_t)bytes,
                 "the control connection");
}

static void sample(double ns)
{
    if (sample_count < MAX_SAMPLES)
        samples_ns[sample_count++] = (float)ns;
}

static void ping_pong(const struct peer *peer, const struct peer_side *side, uint64_t count)
{
    for (uint64_t i = 0, before_ns = 0; i <= count; i++) {
        if (!side->leads)
            peer->receive(side);
        peer->send(side);
        if (side->leads) {
            const uint64_t now_ns = kit_now_ns();
            if (i > 0)
                sample((double)(now_ns - before_ns) / 2);
            before_ns = now_ns;
            peer->receive(side);
        }
    }
}

static void stream(const struct peer *peer, const struct peer_side *side, uint64_t count)
{
    struct peer_side receipt = *side;
    const uint64_t start_ns = kit_now_ns();

    for (uint64_t i = 0; i < count; i++) {
        if (peer != NULL)
            (side->leads ? peer->send : peer->receive)(side);
        else if (side->leads)
            memcpy(side->in, side->out, side->bytes);
        __asm__ volatile("" ::: "memory");
    }
    receipt.bytes = 1;
    if (peer != NULL)
        (side->leads ? peer->receive : peer->send)(&receipt);
    sample((double)(kit_now_ns() - start_ns) / (double)count);
}

/* A count of 0 ends the run. Returns the nanoseconds that the round took. */
static uint64_t run_round(const struct peer *peer, const struct peer_side *side, bool latency, uint64_t count)
{
    uint64_t theirs = 0;
    peer_swap(side, &count, &theirs, sizeof count);
    count = side->leads ? count : theirs;
    const uint64_t start_ns = kit_now_ns();
    if (count != 0)
        (latency ? ping_pong : stream)(peer, side, count);
    return count != 0 ? kit_now_ns() - start_ns + 1 : 0;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void lead(const struct peer *peer, const struct peer_side *side, bool latency, uint64_t duration_ns)
{
    uint64_t count = 1;

    for (int long_rounds = 0; long_rounds < 2;) {
        long_rounds = run_round(peer, side, latency, count) >= duration_ns / 20 ? long_rounds + 1 : 0;
        count *= long_rounds == 0 ? 2 : 1;
    }
    sample_count = 0;
    for (uint64_t spent_ns = 0; spent_ns < duration_ns;)
        spent_ns += run_round(peer, side, latency, count);
    run_round(peer, side, latency, 0);
    qsort(samples_ns, sample_count, sizeof samples_ns[0], compare_floats);
}

int main(int argc, char **argv)
{
    int ends[2] = {-1, -1};
    int status = 0;
    cpu_set_t cpus;

    peer_require(argc == 7, "usage: memcpy|line|socket|fabric:PROVIDER lat|bw BYTES CPU CPU MILLISECONDS");
    const bool latency = strcmp(argv[2], "lat") == 0;
    const struct peer *peer = strcmp(argv[1], "memcpy") == 0   ? NULL
                              : strcmp(argv[1], "line") == 0   ? &peer_cache_line
                              : strcmp(argv[1], "socket") == 0 ? &peer_socket
                                                               : &peer_fabric;
    peer_require(peer != NULL || !latency, "memcpy has no latency test");
    peer_require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
    peer_share_line();
    const pid_t child = fork();
    struct peer_side side = {argv[1], child != 0, ends[child != 0], strtoull(argv[3], NULL, 10), NULL, NULL};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(LIMIT_S);
    close(ends[child == 0]);
    CPU_ZERO(&cpus);
    CPU_SET(strtoul(argv[side.leads ? 4 : 5], NULL, 10), &cpus);
    peer_require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "pinning");

    const size_t half_bytes = (side.bytes + 4095) / 4096 * 4096;
    side.out = aligned_alloc(4096, 2 * half_bytes);
    peer_require(side.out != NULL, "memory");
    side.in = memset(side.out + half_bytes, 0, half_bytes);
    for (size_t i = 0; i < side.bytes; i++)
        side.out[i] = (uint8_t)(1 + i % 251);
    if (peer != NULL)
        peer->open(&side);
    if (side.leads)
        lead(peer, &side, latency, strtoull(argv[6], NULL, 10) * KIT_NS_PER_MS);
    while (!side.leads && run_round(peer, &side, latency, 0) != 0)
        continue;
    if (latency || side.leads == (peer == NULL))
        peer_require(memcmp(side.in, side.out, side.bytes) == 0, "the check of the data");
    if (peer != NULL && peer->close != NULL)
        peer->close();
    free(side.out);
    if (!side.leads)
        return 0;

    peer_require(waitpid(child, &status, 0) == child && status == 0, "the other process");
    const double ns = samples_ns[sample_count / 2];
    printf("{\"latency_us\":%g,\"ops_per_s\":%g,\"mib_per_s\":%g}\n", ns / 1e3, 1e9 / ns,
           1e9 / ns * (double)side.bytes / (1 << 20));
    return 0;
}
