/* The control connection, where any failure ends the process. */
#include <stdio.h>
#include <unistd.h>

#include "control.h"
#include "kit_base.h"
#include "perf.h"

enum {
    ANSWER_WAIT_S = 600, /* the other side may be filling or checking many gigabytes */
    MS_PER_S = 1000,
};

static char heard[8];
static const struct control_greeting greeting = {"HNPERF01", heard, sizeof heard, sizeof heard, false};

static void must(int result)
{
    if (result == -EPIPE)
        perf_peer_stopped();
    if (result == -ETIMEDOUT)
        perf_fail(PERF_CANNOT_RUN, "nothing came from the other side in %d s", ANSWER_WAIT_S);
    if (result < 0)
        perf_fail(PERF_CANNOT_RUN, "the control connection failed: %s", strerror(-result));
}

/* With no IP address, on every interface. */
static int listen_at(const CommAddr *comm, uint16_t *port)
{
    struct kit_address address;

    return control_listen(control_ip_of(comm, &address) ? &address : NULL, port);
}

int perf_control_accept(const CommAddr *address, uint16_t port)
{
    const int listener = listen_at(address, &port);

    if (listener < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot listen on port %u: %s; check --addr and --port", port,
                  kit_bind_strerror(-listener));
    fprintf(stderr, "hcomm-perf: waiting on port %u for hcomm-perf --peer\n", port);
    const int fd = control_admit(listener, &greeting, CONTROL_SERVE_S * MS_PER_S);
    if (fd == -ETIMEDOUT)
        perf_fail(PERF_CANNOT_RUN, "no peer came in %d s", CONTROL_SERVE_S);
    must(fd);
    close(listener);
    return fd;
}

int perf_control_connect(const char *host, uint16_t port)
{
    struct addrinfo *found = NULL;
    const char *cause = control_resolve(host, port, &found);

    if (cause != NULL)
        perf_fail(PERF_CANNOT_RUN, "cannot find host %s: %s", host, cause);
    const int fd = control_dial(found);
    freeaddrinfo(found);
    if (fd < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot reach %s port %u in %d s: %s; start hcomm-perf --serve there",
                  host, port, CONTROL_DIAL_S, strerror(-fd));
    const int result = control_greet(fd, &greeting, ANSWER_WAIT_S * MS_PER_S);
    if (result == -EPROTO || result == -EPIPE)
        perf_fail(PERF_CANNOT_RUN, "%s port %u does not answer as this release of hcomm-perf --serve does",
                  host, port);
    must(result);
    return fd;
}

CommAddr perf_control_address(int fd)
{
    CommAddr address;

    must(control_own_address(fd, &address));
    return address;
}

uint16_t perf_free_port(const CommAddr *address)
{
    uint16_t port = 0;
    const int fd = listen_at(address, &port);

    if (fd < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot find a free port: %s", strerror(-fd));
    close(fd);
    return port;
}

void perf_send(int fd, const void *data, size_t bytes)
{
    must(control_send(fd, data, bytes, ANSWER_WAIT_S * MS_PER_S));
}

void perf_receive(int fd, void *data, size_t bytes)
{
    must(control_receive(fd, data, bytes, ANSWER_WAIT_S * MS_PER_S));
}

void perf_send_number(int fd, uint64_t number)
{
    uint8_t bytes[sizeof number];
    kit_put64(bytes, number);
    perf_send(fd, bytes, sizeof bytes);
}

uint64_t perf_receive_number(int fd)
{
    uint8_t bytes[sizeof(uint64_t)];
    perf_receive(fd, bytes, sizeof bytes);
    return kit_get64(bytes);
}
