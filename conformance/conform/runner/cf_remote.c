/* Two hosts. The --peer side runs the suite; the --serve side runs each case's server worker, with its own
 * plugin file and address. One connection carries plans and outcomes, and each case gets a second as its
 * link. */
#include <unistd.h>

#include "cf_runner.h"
#include "control.h"

#define GREETING "hcomm-conform " HCOMM_NIC_VERSION_STRING

enum {
    DEFAULT_PORT = 61002,
    IO_TIMEOUT_MS = 30000,
    MAX_IDLE_MS = CONTROL_SERVE_S * 1000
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
    struct cf_host host;
};

static struct hello make_hello(uint64_t token, const char *sha256)
{
    struct hello hello = {.greeting = GREETING,
                          .plan_bytes = sizeof(struct cf_plan),
                          .outcome_bytes = sizeof(struct cf_outcome),
                          .case_count = cf_case_count,
                          .token = token};

    cf_describe_host(&hello.host);
    snprintf(hello.sha256, sizeof(hello.sha256), "%s", sha256);
    return hello;
}

/* HOST, HOST:PORT, [HOST]:PORT or :PORT. With no host, `*addresses` is NULL. */
static bool resolve(const char *text, struct addrinfo **addresses, uint16_t *port)
{
    struct cf_text copy = cf_format("%s", text);
    char *host = copy.text, *colon = strrchr(host, ':'), *bracket = strchr(host, ']');
    uint64_t number = DEFAULT_PORT;

    if (colon && (bracket ? colon > bracket : colon == strchr(host, ':'))) {
        *colon = '\0';
        if (!cf_parse_number(colon + 1, UINT16_MAX, &number))
            return tool_complain("the port in '%s' is not a number up to 65535", text);
    }
    if (host[0] == '[' && bracket) {
        *bracket = '\0';
        host++;
    }
    *port = (uint16_t)number;
    *addresses = NULL;
    const char *cause = host[0] ? control_resolve(host, *port, addresses) : NULL;
    return !cause || tool_complain("cannot resolve '%s': %s", text, cause);
}

/* Without --addr, an endpoint takes the address by which the other host reaches this one. */
static int adopt_address(struct cf_plan *plan, int fd)
{
    plan->two_hosts = true;
    return plan->addr_given ? 0 : control_own_address(fd, &plan->addr);
}

/* These two do nothing once the connection is lost. */
static bool tell(struct cf_remote *remote, const void *data, size_t bytes)
{
    if (!remote->lost)
        remote->lost = control_send(remote->control, data, bytes, IO_TIMEOUT_MS);
    return !remote->lost;
}

static bool hear(struct cf_remote *remote, void *data, size_t bytes)
{
    if (!remote->lost)
        remote->lost = control_receive(remote->control, data, bytes, IO_TIMEOUT_MS);
    return !remote->lost;
}

bool cf_remote_connect(struct cf_remote *remote, struct cf_options *options, const char *sha256)
{
    struct hello mine = make_hello(options->plan.nonce, sha256), theirs;
    const struct control_greeting greeting = {&mine, &theirs, sizeof(mine), offsetof(struct hello, token),
                                              false};
    struct addrinfo *addresses = NULL;
    uint16_t port = 0;

    if (!resolve(options->peer, &addresses, &port))
        return false;
    const char *cause = addresses ? NULL : control_resolve(NULL, port, &addresses); /* this host */
    if (cause)
        return tool_complain("cannot resolve '%s': %s", options->peer, cause);
    *remote = (struct cf_remote){.control = control_dial(addresses), .token = mine.token};
    freeaddrinfo(addresses);
    if (remote->control < 0)
        return tool_complain("cannot reach '%s' in %d s: %s; start hcomm-conform --serve there first",
                             options->peer, CONTROL_DIAL_S, strerror(-remote->control));
    remote->lost = control_greet(remote->control, &greeting, IO_TIMEOUT_MS);
    if (!remote->lost)
        remote->lost = adopt_address(&options->plan, remote->control);
    if (remote->lost)
        close(remote->control);
    if (control_is_peers_fault(remote->lost))
        return tool_complain(
            "'%s' does not answer as " GREETING " --serve does; use one version at both ends", options->peer);
    if (remote->lost)
        return tool_complain("cannot greet '%s': %s", options->peer, strerror(-remote->lost));
    remote->host = theirs.host;
    theirs.sha256[sizeof(remote->sha256) - 1] = '\0';
    snprintf(remote->sha256, sizeof(remote->sha256), "%.*s", (int)strspn(theirs.sha256, "0123456789abcdef"),
             theirs.sha256);
    return true;
}

int cf_remote_start(struct cf_remote *remote, const struct cf_plan *plan)
{
    struct hello hello = make_hello(remote->token, "");

    remote->has_outcome = false;
    remote->outcome.verdict = CF_RUNNING;
    if (!tell(remote, &(struct order){ORDER_START, 0}, sizeof(struct order)) ||
        !tell(remote, plan, sizeof(*plan)))
        return -1;
    int link = control_dial_again(remote->control);
    remote->lost = link < 0 ? link : control_send(link, &hello, sizeof(hello), IO_TIMEOUT_MS);
    if (link >= 0 && remote->lost)
        close(link);
    return remote->lost ? -1 : link;
}

void cf_remote_receive(struct cf_remote *remote)
{
    remote->has_outcome = true;
    if (!hear(remote, &remote->outcome, sizeof(remote->outcome)))
        remote->outcome = (struct cf_outcome){.verdict = CF_CANNOT_RUN};
    cf_outcome_clean(&remote->outcome);
}

void cf_remote_stop(struct cf_remote *remote)
{
    tell(remote, &(struct order){ORDER_STOP, 0}, sizeof(struct order));
    if (!remote->has_outcome)
        cf_remote_receive(remote);
}

void cf_remote_close(struct cf_remote *remote, int status)
{
    if (!remote->lost && !tell(remote, &(struct order){ORDER_END, status}, sizeof(struct order)))
        tool_complain("cannot tell the peer that the run has ended: %s", strerror(-remote->lost));
    close(remote->control);
}

/* ---- The server ---- */

/* At the host that --listen names; else at --addr, if that is an IP address; else everywhere. */
static int open_listener(const struct cf_options *options)
{
    const char *text = options->listen ? options->listen : "";
    struct addrinfo *addresses = NULL;
    struct kit_address address;
    uint16_t port = 0;

    if (!resolve(text, &addresses, &port))
        return -1;
    const bool at_addr =
        !addresses && options->plan.addr_given && control_ip_of(&options->plan.addr, &address);
    int listener = addresses ? -EAFNOSUPPORT : control_listen(at_addr ? &address : NULL, &port);
    for (const struct addrinfo *at = addresses; at && listener < 0; at = at->ai_next) {
        if (kit_address_from_socket(at->ai_addr, &address))
            listener = control_listen(&address, &port);
    }
    if (addresses)
        freeaddrinfo(addresses);
    if (listener < 0)
        tool_complain("cannot listen on '%s': %s; choose another place with --listen",
                      at_addr ? kit_address_format(&address).text : text, kit_bind_strerror(-listener));
    else
        fprintf(stderr, "waiting on port %u for one run of hcomm-conform --peer\n", port);
    return listener;
}

/* Whether the gates could have found this, and would then have let `test` run. */
static bool facts_are_possible(const struct cf_facts *facts, const struct cf_case *test)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        for (uint32_t type = 0; type < CF_TYPE_COUNT; type++) {
            if (facts->reduces[route][type] >= CF_BIT(CF_OP_COUNT))
                return false;
        }
    }
    return facts->stage >= test->needs && facts->stage <= CF_STAGE_DATA &&
           facts->protocol_count <= CF_COUNT(facts->protocols) &&
           memchr(facts->name, 0, sizeof(facts->name)) && memchr(facts->device, 0, sizeof(facts->device)) &&
           (facts->present | facts->absent) < CF_BIT(CF_ROUTE_COUNT) &&
           facts->broken < CF_BIT(ABI_SLOT_COUNT) && facts->progress <= CF_PROGRESS_WAIT;
}

/* The file, the address and the wrapper are always this host's own. */
static bool take_plan(struct cf_plan *plan, const struct cf_options *options)
{
    const struct cf_plan *own = &options->plan;
    bool claimed = false;

    for (uint32_t i = 0; i < own->facts.protocol_count; i++)
        claimed = claimed || own->facts.protocols[i] == plan->protocol;
    if (!claimed || (own->protocol >= 0 && own->protocol != plan->protocol))
        return tool_complain("the peer tests protocol %d, which is not served here", plan->protocol);
    if (plan->case_index >= cf_case_count || (cf_cases[plan->case_index].flags & CF_SOLO) ||
        cf_spoke_count(&cf_cases[plan->case_index]) > 0 || plan->spoke != 0 || plan->surveys ||
        plan->soak_s > CF_MAX_SOAK_S || plan->side != 1 ||
        plan->variant > cf_cases[plan->case_index].fallbacks || plan->timeout_s - 1 >= CF_MAX_TIMEOUT_S ||
        plan->lonely_timeout_s - 1 >= CF_MAX_TIMEOUT_S || !cf_settings_are_valid(&plan->settings) ||
        !facts_are_possible(&plan->facts, &cf_cases[plan->case_index]))
        return tool_complain("the peer sent a plan that makes no sense");
    memcpy(plan->path, own->path, sizeof(plan->path));
    plan->addr = own->addr;
    plan->addr_given = own->addr_given;
    plan->wrapped = own->wrapped;
    plan->two_hosts = true;
    plan->facts.built_in = own->facts.built_in;
    return true;
}

/* The worker's outcome goes out as soon as it has one, but the worker stays until the peer says so. */
static void serve_case(struct cf_remote *peer, int link, const struct cf_plan *plan, const char *wrap)
{
    struct cf_process process;
    struct cf_outcome outcome = {.verdict = CF_CANNOT_RUN, .side = plan->side, .slot = CF_NO_SLOT};
    struct order order = {0};
    bool heard = false, sent = false;
    int error = cf_process_start(&process, plan, (const int[]){link, -1}, wrap);
    int64_t until_ms = cf_now_ms() + MAX_IDLE_MS + (int64_t)cf_case_timeout_s(plan) * 1000;

    close(link);
    if (error != 0) {
        outcome.seen = cf_format("the server cannot start a worker: %s", strerror(error));
        tool_complain("%s", outcome.seen.text);
        sent = tell(peer, &outcome, sizeof(outcome));
    } else {
        while (!heard && !peer->lost && !cf_interrupted() && cf_now_ms() < until_ms) {
            cf_processes_watch(&process, 1, peer->control, &heard);
            if (!sent && cf_process_verdict(&process) != CF_RUNNING) {
                cf_process_describe(&process, &outcome);
                sent = tell(peer, &outcome, sizeof(outcome));
            }
        }
        cf_process_describe(&process, &outcome);
        cf_processes_stop(&process, 1);
    }
    if (hear(peer, &order, sizeof(order)) && order.kind != ORDER_STOP)
        peer->lost = -EPROTO;
    if (!sent)
        tell(peer, &outcome, sizeof(outcome));
}

/* Returns the status of the peer's run, or a negative errno. */
static int serve_run(struct cf_remote *peer, int listener, struct cf_options *options)
{
    struct hello mine = make_hello(peer->token, ""), theirs;
    const struct control_greeting link_greeting = {&mine, &theirs, sizeof(mine),
                                                   offsetof(struct hello, sha256), true};
    struct cf_plan plan;
    struct order order;

    peer->lost = adopt_address(&options->plan, peer->control);
    while (!peer->lost && (peer->lost = control_await(peer->control, MAX_IDLE_MS)) == 0 &&
           hear(peer, &order, sizeof(order))) {
        if (order.kind == ORDER_END && order.status >= CF_EXIT_GOOD && order.status <= CF_EXIT_MISUSE)
            return order.status;
        if (order.kind != ORDER_START)
            return -EPROTO;
        if (!hear(peer, &plan, sizeof(plan)))
            break;
        if (!take_plan(&plan, options))
            return -EPROTO;
        int link = control_admit(listener, &link_greeting, IO_TIMEOUT_MS);
        if (link < 0)
            return link;
        serve_case(peer, link, &plan, options->wrap);
    }
    return peer->lost;
}

int cf_serve(struct cf_options *options, const char *sha256)
{
    static struct cf_remote peer;
    struct hello mine = make_hello(0, sha256), theirs = {0};
    const struct control_greeting greeting = {&mine, &theirs, sizeof(mine), offsetof(struct hello, token),
                                              false};
    int listener = open_listener(options);

    if (listener < 0)
        return CF_EXIT_MISUSE;
    peer.control = control_admit(listener, &greeting, MAX_IDLE_MS);
    peer.token = theirs.token;
    int status = peer.control < 0 ? peer.control : serve_run(&peer, listener, options);
    close(listener);
    if (peer.control >= 0)
        close(peer.control);
    if (status >= 0) {
        printf("The peer's run ended with status %d; its report is there.\n", status);
        return status;
    }
    if (peer.control == -ETIMEDOUT)
        tool_complain("no peer came in %d s", CONTROL_SERVE_S);
    else
        tool_complain("the peer's run did not finish: %s", strerror(-status));
    return CF_EXIT_MISUSE;
}
