/* The control channel: keys, messages, and a client and a server on loopback. */
#include <arpa/inet.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc_client.h"
#include "rpc_server.h"
#include "scratch.h"

#define KEY_TEXT "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF"

static const struct rpc_key no_key;
static const struct rpc_key first_key = {true, {1}};
static const struct rpc_key second_key = {true, {2}};

struct pair {
    struct event_base *base;
    struct rpc_tls *server_tls;
    struct rpc_tls *client_tls;
    struct rpc_server *server;
    struct rpc_client *client;
    struct sockaddr_in address;
    bool ignores_work; /* the server answers only STATUS */
    uint32_t surplus;  /* results beyond those asked for */
    uint32_t requests;
    uint32_t replies;
    uint32_t failures;
    uint32_t version;
    struct mon_error end;
};

static void on_request(void *arg, struct rpc_session *session, struct rpc_message *request)
{
    struct pair *pair = arg;
    struct rpc_message reply = {.count = request->count + pair->surplus};
    reply.items = mon_calloc(reply.count, rpc_result_size(request->call));
    pair->requests++;
    if (!pair->ignores_work || request->call == RPC_STATUS)
        rpc_session_reply(session, request, &reply);
    free(reply.items);
    rpc_message_free(request);
}

static void on_reply(void *arg, const struct rpc_message *reply)
{
    struct pair *pair = arg;
    ++*(reply != NULL ? &pair->replies : &pair->failures);
}

static void on_end(void *arg, const char *reason)
{
    mon_error_set(&((struct pair *)arg)->end, "%s", reason);
}

static void start(struct pair *pair, const struct rpc_key *server_key, const struct rpc_key *client_key,
                  uint32_t timeout_ms)
{
    static const struct rpc_server_handlers handlers = {on_request, NULL};
    struct mon_error err;
    *pair = (struct pair){.base = rpc_new_loop(),
                          .server_tls = rpc_tls_create(server_key, &err),
                          .client_tls = rpc_tls_create(client_key, &err),
                          .address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    pair->server = rpc_server_create(pair->base, pair->server_tls, (struct sockaddr *)&pair->address,
                                     sizeof(pair->address), &handlers, pair, &err);
    assert_non_null(pair->server);
    pair->address.sin_port = htons(rpc_server_port(pair->server));
    pair->client = rpc_client_create(pair->base, pair->client_tls, timeout_ms, on_end, pair);
}

static void stop(struct pair *pair)
{
    rpc_client_destroy(pair->client);
    rpc_server_destroy(pair->server);
    rpc_free_loop(pair->base);
    rpc_tls_destroy(pair->server_tls);
    rpc_tls_destroy(pair->client_tls);
}

/* Returns whether the next call to end succeeded. */
static bool await_call(struct pair *pair)
{
    uint32_t replies = pair->replies;
    for (uint32_t ended = replies + pair->failures; pair->replies + pair->failures == ended;)
        event_base_loop(pair->base, EVLOOP_ONCE);
    return pair->replies > replies;
}

static bool connect_client(struct pair *pair)
{
    return rpc_client_connect(pair->client, (struct sockaddr *)&pair->address, sizeof(pair->address),
                              on_reply, pair, &pair->end) &&
           await_call(pair);
}

static int dial(const struct pair *pair)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&pair->address, sizeof(pair->address)), 0);
    assert_int_equal(evutil_make_socket_nonblocking(fd), 0);
    return fd;
}

static void keys_are_made_once_and_checked(void **state)
{
    static const char *const bad[] = {"",
                                      "abc",
                                      (KEY_TEXT "00"),
                                      (KEY_TEXT " x"),
                                      ("x" KEY_TEXT),
                                      "0000000000000000000000000000000000000000000000000000000000000000"};
    struct rpc_key key;
    struct rpc_key again;
    struct mon_error err;
    struct stat status;
    (void)state;
    assert_true(rpc_key_load("a/key", &key, &err) && !key.present);
    assert_true(rpc_key_create("a/key", &err) && rpc_key_load("a/key", &key, &err) && key.present);
    assert_true(stat("a/key", &status) == 0 && (status.st_mode & 0777) == 0600 && status.st_size == 65);
    assert_true(rpc_key_create("a/key", &err) && rpc_key_load("a/key", &again, &err));
    assert_memory_equal(key.bytes, again.bytes, RPC_KEY_BYTES);
    assert_true(rpc_key_create("other", &err) && rpc_key_load("other", &again, &err));
    assert_memory_not_equal(key.bytes, again.bytes, RPC_KEY_BYTES);

    scratch_write("saved", "\xef\xbb\xbf" KEY_TEXT "\r\n");
    assert_true(rpc_key_load("saved", &key, &err) && key.bytes[1] == 0x11 && key.bytes[31] == 0xff);
    for (size_t i = 0; i < MON_COUNT(bad); i++) {
        scratch_write("bad", bad[i]);
        assert_false(rpc_key_load("bad", &key, &err));
        assert_holds(err.text, "bad: expected a key of 64 hex digits");
        assert_false(rpc_key_create("bad", &err));
    }
}

static void a_message_survives_whole_or_not_at_all(void **state)
{
    struct rpc_measurement results[] = {{RPC_DONE, {50, 49, 1.5, 2.5, 3.5, 2}},
                                        {RPC_NO_RESPONDER, {0, 0, NAN, NAN, NAN, NAN}}};
    struct rpc_reading reading = {7, true, 250, {1, 2, 3, UINT64_MAX}};
    struct rpc_message sent = {.id = 9,
                               .call = RPC_PROBE,
                               .kind = RPC_REPLY,
                               .text = "problem",
                               .count = 2,
                               .measurements = results,
                               .reading_count = 1,
                               .readings = &reading};
    size_t size = 0;
    (void)state;
    uint8_t *bytes = rpc_encode(&sent, &size);
    struct rpc_message *read = rpc_decode(bytes, size);
    assert_non_null(read);
    assert_string_equal(read->text, "problem");
    assert_memory_equal(&read->measurements[0].summary, &results[0].summary, sizeof(struct summary));
    assert_true(read->measurements[1].outcome == RPC_NO_RESPONDER &&
                isnan(read->measurements[1].summary.p99_us));
    assert_true(read->readings[0].device == 7 && read->readings[0].values[3] == UINT64_MAX);
    rpc_message_free(read);
    for (size_t cut = 0; cut < size; cut++)
        assert_null(rpc_decode(bytes, cut));
    bytes = mon_realloc(bytes, size + 1, 1);
    assert_null(rpc_decode(bytes, size + 1));
    free(bytes);

    results[0].summary.p99_us = -1;
    assert_null(rpc_encode(&sent, &size));
    assert_null(rpc_encode(&(struct rpc_message){.call = RPC_OPEN, .count = RPC_MAX_DEVICES + 1}, &size));
    assert_null(rpc_encode(&(struct rpc_message){.call = RPC_PROBE, .count = RPC_MAX_TASKS + 1}, &size));
}

static void only_equal_keys_connect(void **state)
{
    const struct rpc_key *keys[] = {&no_key, &first_key, &second_key};
    struct pair pair;
    (void)state;
    for (size_t i = 0; i < 9; i++) {
        start(&pair, keys[i / 3], keys[i % 3], 30000);
        assert_int_equal(connect_client(&pair), i / 3 == i % 3);
        if (i / 3 != i % 3)
            assert_holds(pair.end.text, "both ends need the same key");
        stop(&pair);
    }
}

static void calls_overlap_and_may_be_large(void **state)
{
    struct rpc_message request = {.call = RPC_PROBE, .count = RPC_MAX_TASKS};
    struct pair pair;
    (void)state;
    request.tasks = mon_calloc(request.count, sizeof(*request.tasks));
    start(&pair, &first_key, &first_key, 30000);
    assert_true(connect_client(&pair));
    rpc_client_call(pair.client, &request, on_reply, &pair);
    rpc_client_call(pair.client, &(struct rpc_message){.call = RPC_STATUS}, on_reply, &pair);
    while (pair.replies < 3)
        assert_true(await_call(&pair));

    request.count++;
    rpc_client_call(pair.client, &request, on_reply, &pair);
    assert_false(await_call(&pair));
    assert_holds(pair.end.text, "limit of 16 MiB or of 65536 tasks");
    free(request.tasks);
    stop(&pair);
}

static void a_message_may_have_16_mib_and_no_more(void **state)
{
    static const uint8_t descriptor[RPC_MAX_REGION_BYTES];
    struct rpc_message request = {.call = RPC_LISTEN, .count = 8200};
    struct pair pair;
    size_t size = 0;
    (void)state;
    request.tasks = mon_calloc(request.count, sizeof(*request.tasks));
    for (uint32_t i = 0; i < request.count; i++)
        request.tasks[i].region = (struct rpc_region){descriptor, 1};
    free(rpc_encode(&request, &size));
    for (struct rpc_task *task = request.tasks; size < RPC_MAX_MESSAGE_BYTES; task++) {
        size_t left = RPC_MAX_MESSAGE_BYTES - size;
        task->region.size = left < sizeof(descriptor) ? left + 1 : sizeof(descriptor);
        size += task->region.size - 1;
    }
    start(&pair, &first_key, &first_key, 30000);
    assert_true(connect_client(&pair));
    rpc_client_call(pair.client, &request, on_reply, &pair);
    assert_true(await_call(&pair));
    request.tasks[request.count - 1].region.size++;
    rpc_client_call(pair.client, &request, on_reply, &pair);
    assert_false(await_call(&pair));
    assert_holds(pair.end.text, "limit of 16 MiB");
    free(request.tasks);
    stop(&pair);
}

static void a_reply_of_the_wrong_shape_ends_the_connection(void **state)
{
    struct pair pair;
    (void)state;
    start(&pair, &first_key, &first_key, 30000);
    assert_true(connect_client(&pair));
    pair.surplus = 1;
    rpc_client_call(pair.client, &(struct rpc_message){.call = RPC_TRACE}, on_reply, &pair);
    assert_false(await_call(&pair));
    assert_holds(pair.end.text, "matches no call");
    assert_true(connect_client(&pair));
    stop(&pair);
}

static void a_call_ends_at_its_deadline_with_heartbeats_meanwhile(void **state)
{
    struct pair pair;
    (void)state;
    start(&pair, &first_key, &first_key, 400);
    assert_true(connect_client(&pair));
    pair.ignores_work = true;
    rpc_client_call(pair.client, &(struct rpc_message){.call = RPC_TRACE, .work.deadline_ms = 200}, on_reply,
                    &pair);
    assert_false(await_call(&pair));
    assert_holds(pair.end.text, "no answer within");
    assert_true(pair.requests > 1);
    stop(&pair);
}

static void a_silent_or_closed_port_fails_the_connection(void **state)
{
    struct pair pair;
    socklen_t size = sizeof(pair.address);
    (void)state;
    start(&pair, &first_key, &first_key, 200);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    pair.address.sin_port = 0;
    assert_true(bind(fd, (struct sockaddr *)&pair.address, size) == 0 &&
                getsockname(fd, (struct sockaddr *)&pair.address, &size) == 0);
    assert_false(connect_client(&pair));
    assert_holds(pair.end.text, "refused");
    assert_int_equal(listen(fd, 1), 0);
    assert_false(connect_client(&pair));
    assert_holds(pair.end.text, "no answer within");
    close(fd);
    stop(&pair);
}

static bool on_raw_message(void *arg, struct rpc_message *message, struct mon_error *err)
{
    struct pair *pair = arg;
    (void)err;
    pair->version = message->version;
    pair->replies++;
    rpc_message_free(message);
    return true;
}

static void on_raw_end(void *arg, const char *reason)
{
    on_end(arg, reason);
    on_reply(arg, NULL);
}

static const struct rpc_link_handlers raw_handlers = {on_raw_message, on_raw_end};

static void no_call_is_served_before_a_greeting_of_our_version(void **state)
{
    struct pair pair;
    (void)state;
    start(&pair, &first_key, &first_key, 30000);
    struct rpc_link *link =
        rpc_link_create(pair.base, pair.client_tls, dial(&pair), false, &raw_handlers, &pair);
    rpc_link_send(link, &(struct rpc_message){.call = RPC_HELLO, .version = RPC_PROTOCOL_VERSION + 1});
    assert_true(await_call(&pair));
    assert_int_equal(pair.version, RPC_PROTOCOL_VERSION);
    rpc_link_send(link, &(struct rpc_message){.call = RPC_STATUS});
    assert_false(await_call(&pair));
    assert_int_equal(pair.requests, 0);
    rpc_link_destroy(link);
    stop(&pair);
}

/* Answers a client's greeting with `first`, and checks why the client gives up. */
static void assert_greeting_fails(const struct rpc_message *first, const char *reason)
{
    struct pair pair;
    struct pair other = {0};
    socklen_t size = sizeof(pair.address);
    start(&pair, &first_key, &first_key, 30000);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    pair.address.sin_port = 0;
    assert_true(bind(fd, (struct sockaddr *)&pair.address, size) == 0 && listen(fd, 1) == 0 &&
                getsockname(fd, (struct sockaddr *)&pair.address, &size) == 0);
    assert_true(
        rpc_client_connect(pair.client, (struct sockaddr *)&pair.address, size, on_reply, &pair, &pair.end));
    struct rpc_link *link = rpc_link_create(
        pair.base, pair.server_tls, accept4(fd, NULL, NULL, SOCK_NONBLOCK), true, &raw_handlers, &other);
    rpc_link_send(link, first);
    assert_false(await_call(&pair));
    assert_holds(pair.end.text, reason);
    rpc_link_destroy(link);
    close(fd);
    stop(&pair);
}

static void another_version_or_an_oversized_message_is_refused_by_name(void **state)
{
    static struct rpc_measurement results[100];
    (void)state;
    assert_greeting_fails(&(struct rpc_message){.id = 1, .call = RPC_HELLO, .kind = RPC_REPLY, .version = 7},
                          "the agent speaks protocol 7");
    assert_greeting_fails(
        &(struct rpc_message){.call = RPC_PROBE, .kind = RPC_REPLY, .count = 100, .measurements = results},
        "the limit is 1024");
}

static void idle_connections_do_not_lock_a_controller_out(void **state)
{
    int idle[RPC_MAX_CONNECTIONS + 1];
    struct pair pair;
    char byte = 0;
    (void)state;
    start(&pair, &first_key, &first_key, 30000);
    for (size_t i = 0; i < MON_COUNT(idle); i++) {
        idle[i] = dial(&pair);
        event_base_loop(pair.base, EVLOOP_NONBLOCK);
    }
    assert_true(connect_client(&pair));
    assert_int_equal(read(idle[0], &byte, 1), 0);
    for (size_t i = 0; i < MON_COUNT(idle); i++)
        close(idle[i]);
    stop(&pair);
}

static void keep_line(void *arg, enum mon_log_level level, const char *line)
{
    (void)level;
    mon_error_set(arg, "%s", line);
}

static void a_controller_past_the_limit_is_turned_away(void **state)
{
    struct rpc_client *clients[RPC_MAX_CONNECTIONS];
    struct mon_error logged = {""};
    struct pair pair;
    (void)state;
    start(&pair, &first_key, &first_key, 30000);
    for (size_t i = 0; i < MON_COUNT(clients); i++) {
        assert_true(connect_client(&pair));
        clients[i] = pair.client;
        pair.client = rpc_client_create(pair.base, pair.client_tls, 30000, on_end, &pair);
    }
    mon_log_redirect(keep_line, &logged);
    bool connected = connect_client(&pair);
    mon_log_redirect(NULL, NULL);
    assert_false(connected);
    assert_holds(logged.text, "the limit is 64");
    for (size_t i = 0; i < MON_COUNT(clients); i++)
        rpc_client_destroy(clients[i]);
    stop(&pair);
}

static void a_connection_that_never_greets_is_closed(void **state)
{
    struct mon_error logged = {""};
    struct pair pair;
    char byte = 0;
    (void)state;
    start(&pair, &first_key, &first_key, 30000);
    int fd = dial(&pair);
    mon_log_redirect(keep_line, &logged);
    while (logged.text[0] == '\0')
        event_base_loop(pair.base, EVLOOP_ONCE);
    mon_log_redirect(NULL, NULL);
    assert_holds(logged.text, "limit of 10 s");
    event_base_loop(pair.base, EVLOOP_NONBLOCK);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 30000), 1);
    assert_int_equal(read(fd, &byte, 1), 0);
    close(fd);
    stop(&pair);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest slow[] = {cmocka_unit_test(a_connection_that_never_greets_is_closed)};
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(keys_are_made_once_and_checked),
        cmocka_unit_test(a_message_survives_whole_or_not_at_all),
        cmocka_unit_test(only_equal_keys_connect),
        cmocka_unit_test(calls_overlap_and_may_be_large),
        cmocka_unit_test(a_message_may_have_16_mib_and_no_more),
        cmocka_unit_test(a_controller_past_the_limit_is_turned_away),
        cmocka_unit_test(a_reply_of_the_wrong_shape_ends_the_connection),
        cmocka_unit_test(a_call_ends_at_its_deadline_with_heartbeats_meanwhile),
        cmocka_unit_test(a_silent_or_closed_port_fails_the_connection),
        cmocka_unit_test(no_call_is_served_before_a_greeting_of_our_version),
        cmocka_unit_test(another_version_or_an_oversized_message_is_refused_by_name),
        cmocka_unit_test(idle_connections_do_not_lock_a_controller_out),
    };
    rpc_prepare_process();
    if (argc > 1 && strcmp(argv[1], "--slow") == 0)
        return cmocka_run_group_tests(slow, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
