/* Two hosts. The --peer side runs the suite; the --serve side runs each case's server worker, with its own
 * plugin file and address. One connection carries plans and outcomes, and each case gets a second as its
 * link. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cf_runner.h"

#define DEFAULT_PORT "61002"
#define GREETING "hcomm-conform " HCOMM_NIC_VERSION_STRING

enum {
    DIAL_MS = 15000,
    IO_TIMEOUT_S = 30,
    GREETING_TIMEOUT_S = 3,
    MAX_TIMEOUT_S = 86400,
    MAX_IDLE_MS = 3600000
};

enum order_kind {
    ORDER_START = 1, /* a plan follows */
    ORDER_STOP,
    ORDER_END
};

struct order {
    uint32_t kind;
    int32_t status; /* of the run, with ORDER_END */
};

/* Structures cross as they are, so both ends must agree on all of this. */
struct hello {
    char greeting[40];
    uint32_t plan_bytes, outcome_bytes, case_count, reserved;
    uint64_t token; /* names the run; a link repeats it */
    char sha256[72];
};

static bool transfer(int fd, void *data, size_t bytes, bool sending)
{
    for (char *at = data; bytes > 0 && !cf_interrupted();) {
        ssize_t done = sending ? send(fd, at, bytes, MSG_NOSIGNAL) : recv(fd, at, bytes, 0);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        at += done > 0 ? done : 0;
        bytes -= done > 0 ? (size_t)done : 0;
    }
    return bytes == 0;
}

/* 0 is no timeout, for a link: the case's deadline covers it. */
static void tune(int fd, time_t timeout_s)
{
    struct timeval timeout = {timeout_s, 0};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static struct hello make_hello(uint64_t token, const char *sha256)
{
    struct hello hello = {
        GREETING, sizeof(struct cf_plan), sizeof(struct cf_outcome), cf_case_count, 0, token, ""};

    snprintf(hello.sha256, sizeof(hello.sha256), "%s", sha256);
    return hello;
}

static bool agree(const struct hello *a, const struct hello *b)
{
    return memcmp(a, b, offsetof(struct hello, token)) == 0;
}

/* HOST, HOST:PORT, [HOST]:PORT or :PORT. */
static struct addrinfo *resolve(const char *text, int flags)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV}, *found = NULL;
    struct cf_text copy = cf_format("%s", text);
    char *host = copy.text, *colon = strrchr(host, ':'), *bracket = strchr(host, ']');
    const char *port = DEFAULT_PORT;
    uint64_t number;

    if (colon && (bracket ? colon > bracket : colon == strchr(host, ':'))) {
        *colon = '\0';
        port = colon + 1;
    }
    if (host[0] == '[' && bracket) {
        *bracket = '\0';
        host++;
    }
    if (!cf_parse_number(port, UINT16_MAX, &number)) {
        cf_complain("the port in '%s' is not a number up to 65535", text);
        return NULL;
    }
    int error = getaddrinfo(host[0] ? host : NULL, port, &hints, &found);
    if (error != 0)
        cf_complain("cannot resolve '%s': %s", text, gai_strerror(error));
    return found;
}

static int dial(const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    tune(fd, DIAL_MS / 1000);
    if (connect(fd, address, size) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* Without --addr, an endpoint takes the address by which the other host reaches this one. */
static void adopt_address(struct cf_plan *plan, int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own = {0};
    socklen_t size = sizeof(own);

    plan->two_hosts = true;
    if (plan->addr_given || getsockname(fd, &own.any, &size) != 0)
        return;
    if (own.any.sa_family == AF_INET)
        plan->addr.addr = own.v4.sin_addr;
    else if (IN6_IS_ADDR_V4MAPPED(&own.v6.sin6_addr))
        memcpy(plan->addr.raws, own.v6.sin6_addr.s6_addr + 12, 4);
    else
        plan->addr = (CommAddr){.type = COMM_ADDR_TYPE_IP_V6, .addr6 = own.v6.sin6_addr};
}

bool cf_remote_connect(struct cf_remote *remote, struct cf_options *options, const char *sha256)
{
    struct addrinfo *addresses = resolve(options->peer, 0);
    struct hello mine = make_hello(options->plan.nonce, sha256), theirs;
    int64_t since_ms = cf_now_ms();

    *remote = (struct cf_remote){.control = -1, .token = mine.token};
    if (!addresses)
        return false;
    /* The two commands are often started together. */
    while (remote->control < 0 && cf_now_ms() - since_ms < DIAL_MS && !cf_interrupted()) {
        for (const struct addrinfo *at = addresses; at && remote->control < 0; at = at->ai_next)
            remote->control = dial(at->ai_addr, at->ai_addrlen);
        if (remote->control < 0)
            cf_sleep_us(50000);
    }
    int error = errno;
    freeaddrinfo(addresses);
    if (remote->control < 0)
        return cf_complain("cannot reach '%s': %s; start hcomm-conform --serve there first", options->peer,
                           strerror(error));
    tune(remote->control, IO_TIMEOUT_S);
    if (!transfer(remote->control, &mine, sizeof(mine), true) ||
        !transfer(remote->control, &theirs, sizeof(theirs), false) || !agree(&mine, &theirs))
        return cf_complain("'%s' does not answer as " GREETING " --serve does; use one version at both ends",
                           options->peer);
    snprintf(remote->sha256, sizeof(remote->sha256), "%.64s", cf_clean(theirs.sha256, 64, false).text);
    adopt_address(&options->plan, remote->control);
    return true;
}

int cf_remote_start(struct cf_remote *remote, const struct cf_plan *plan)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    struct hello hello = make_hello(remote->token, "");
    int link = -1;

    remote->has_outcome = false;
    remote->outcome.verdict = CF_RUNNING;
    if (!remote->lost &&
        transfer(remote->control, &(struct order){ORDER_START, 0}, sizeof(struct order), true) &&
        transfer(remote->control, (void *)plan, sizeof(*plan), true) &&
        getpeername(remote->control, (struct sockaddr *)&address, &size) == 0)
        link = dial((struct sockaddr *)&address, size);
    if (link >= 0 && transfer(link, &hello, sizeof(hello), true)) {
        tune(link, 0);
        return link;
    }
    if (link >= 0)
        close(link);
    remote->lost = true;
    return -1;
}

void cf_remote_receive(struct cf_remote *remote)
{
    remote->has_outcome = true;
    if (remote->lost || !transfer(remote->control, &remote->outcome, sizeof(remote->outcome), false)) {
        remote->lost = true;
        remote->outcome = (struct cf_outcome){.verdict = CF_CANNOT_RUN};
    }
    cf_outcome_clean(&remote->outcome);
}

void cf_remote_stop(struct cf_remote *remote)
{
    if (!remote->lost &&
        !transfer(remote->control, &(struct order){ORDER_STOP, 0}, sizeof(struct order), true))
        remote->lost = true;
    if (!remote->has_outcome)
        cf_remote_receive(remote);
}

void cf_remote_close(struct cf_remote *remote, int status)
{
    if (!remote->lost)
        transfer(remote->control, &(struct order){ORDER_END, status}, sizeof(struct order), true);
    close(remote->control);
}

/* ---- The server ---- */

static int open_listener(const char *text)
{
    struct addrinfo *addresses = resolve(text, AI_PASSIVE);
    int listener = -1;

    /* IPv6 first, whose wildcard takes IPv4 too. */
    for (int family = AF_INET6; addresses && listener < 0 && family != 0;
         family = family == AF_INET6 ? AF_INET : 0) {
        for (const struct addrinfo *at = addresses; at && listener < 0; at = at->ai_next) {
            listener =
                at->ai_family == family ? socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
            if (listener < 0)
                continue;
            setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
            if (family == AF_INET6)
                setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
            if (bind(listener, at->ai_addr, at->ai_addrlen) != 0 || listen(listener, 16) != 0) {
                close(listener);
                listener = -1;
            }
        }
    }
    if (addresses && listener < 0)
        cf_complain("cannot listen on '%s': %s; choose another place with --listen", text, strerror(errno));
    if (addresses)
        freeaddrinfo(addresses);
    return listener;
}

static bool await_input(int fd, int64_t timeout_ms)
{
    for (int64_t since_ms = cf_now_ms(); cf_now_ms() - since_ms < timeout_ms && !cf_interrupted();) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 200) > 0)
            return true;
    }
    return false;
}

/* The next connection that greets properly, and with `token` if that is given. Others are dropped. */
static int accept_peer(int listener, const struct hello *mine, const uint64_t *token, struct hello *theirs)
{
    int64_t until_ms = cf_now_ms() + (token ? IO_TIMEOUT_S * 1000 : MAX_IDLE_MS);

    while (await_input(listener, until_ms - cf_now_ms())) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            continue;
        tune(fd, GREETING_TIMEOUT_S);
        bool greeted = transfer(fd, theirs, sizeof(*theirs), false);
        if (greeted && !token)
            transfer(fd, (void *)mine, sizeof(*mine), true);
        if (greeted && agree(mine, theirs) && (!token || *token == theirs->token)) {
            tune(fd, token ? 0 : IO_TIMEOUT_S);
            return fd;
        }
        cf_complain(
            "dropped a connection that is not from this version of hcomm-conform, or not of this run");
        close(fd);
    }
    return -1;
}

/* The file, the address and the wrapper are always this host's own. */
static bool take_plan(struct cf_plan *plan, const struct cf_options *options)
{
    const struct cf_plan *own = &options->plan;
    bool claimed = false;

    for (uint32_t i = 0; i < own->facts.protocol_count; i++)
        claimed = claimed || own->facts.protocols[i] == plan->protocol;
    if (!claimed || (own->protocol >= 0 && own->protocol != plan->protocol))
        return cf_complain("the peer tests protocol %d, which is not served here", plan->protocol);
    if (plan->case_index >= cf_case_count || (cf_cases[plan->case_index].flags & CF_SOLO) ||
        plan->side != 1 || plan->variant > cf_cases[plan->case_index].fallbacks ||
        plan->timeout_s > MAX_TIMEOUT_S || plan->lonely_timeout_s > MAX_TIMEOUT_S ||
        !cf_settings_are_valid(&plan->settings))
        return cf_complain("the peer sent a plan that makes no sense");
    memcpy(plan->path, own->path, sizeof(plan->path));
    plan->addr = own->addr;
    plan->addr_given = own->addr_given;
    plan->wrapped = own->wrapped;
    plan->two_hosts = true;
    plan->facts.built_in = own->facts.built_in;
    return true;
}

/* The worker's outcome goes out as soon as it has one, but the worker stays until the peer says so. */
static bool serve_case(int control, int link, const struct cf_plan *plan, const char *wrap)
{
    struct cf_process process;
    struct cf_outcome outcome;
    struct order order;
    bool heard = false, sent = false, started = cf_process_start(&process, plan, link, wrap);
    int64_t since_ms = cf_now_ms();

    close(link);
    if (!started)
        return false;
    while (!heard && !cf_interrupted() &&
           cf_now_ms() - since_ms < MAX_IDLE_MS + (int64_t)plan->timeout_s * 1000) {
        cf_processes_watch(&process, 1, control, &heard);
        if (!sent && cf_process_verdict(&process) != CF_RUNNING) {
            cf_process_describe(&process, &outcome);
            sent = transfer(control, &outcome, sizeof(outcome), true);
        }
    }
    cf_process_describe(&process, &outcome);
    cf_process_stop(&process, NULL);
    return heard && transfer(control, &order, sizeof(order), false) && order.kind == ORDER_STOP &&
           (sent || transfer(control, &outcome, sizeof(outcome), true));
}

int cf_serve(struct cf_options *options, const char *sha256)
{
    struct hello mine = make_hello(0, sha256), theirs, link_hello;
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char port[16] = "";
    struct cf_plan plan;
    struct order order = {0};
    int listener = open_listener(options->listen ? options->listen : "");

    if (listener < 0)
        return CF_EXIT_MISUSE;
    getsockname(listener, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof(port), NI_NUMERICSERV);
    fprintf(stderr, "waiting on port %s for one run of hcomm-conform --peer\n", port);
    int control = accept_peer(listener, &mine, NULL, &theirs);
    if (control >= 0)
        adopt_address(&options->plan, control);
    while (control >= 0 && await_input(control, MAX_IDLE_MS) &&
           transfer(control, &order, sizeof(order), false) && order.kind == ORDER_START &&
           transfer(control, &plan, sizeof(plan), false) && take_plan(&plan, options)) {
        int link = accept_peer(listener, &mine, &theirs.token, &link_hello);
        if (link < 0 || !serve_case(control, link, &plan, options->wrap))
            break;
    }
    close(listener);
    if (control >= 0)
        close(control);
    if (order.kind != ORDER_END || order.status < CF_EXIT_GOOD || order.status > CF_EXIT_MISUSE) {
        cf_complain(control < 0 ? "no peer came" : "the peer's run did not finish");
        return CF_EXIT_MISUSE;
    }
    printf("The peer's run ended with status %d; its report is there.\n", order.status);
    return order.status;
}
