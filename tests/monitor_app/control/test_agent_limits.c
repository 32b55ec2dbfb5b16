/* What the agent refuses or drops, asked directly: no controller of ours sends these. */
#include <arpa/inet.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "channel_link.h"
#include "rpc_client.h"
#include "scratch.h"
#include "service.h"
#include "station.h"

static struct {
    struct event_base *base;
    struct rpc_tls *tls;
    struct service *service;
    struct rpc_server *server;
    struct rpc_client *client;
    struct rpc_message *reply;
    uint32_t pending;
    struct mon_error end;
} agent;

static void on_reply(void *arg, const struct rpc_message *reply)
{
    size_t size = 0;
    uint8_t *bytes = reply != NULL ? rpc_encode(reply, &size) : NULL;
    (void)arg;
    rpc_message_free(agent.reply);
    agent.reply = rpc_decode(bytes, size);
    agent.pending--;
    free(bytes);
}

static void on_end(void *arg, const char *reason)
{
    (void)arg;
    mon_error_set(&agent.end, "%s", reason);
}

static void send_call(struct rpc_message *request)
{
    request->work.deadline_ms = 60000;
    agent.pending++;
    rpc_client_call(agent.client, request, on_reply, NULL);
}

static const struct rpc_message *await_calls(void)
{
    while (agent.pending != 0)
        event_base_loop(agent.base, EVLOOP_ONCE);
    return agent.reply;
}

static const struct rpc_message *call(struct rpc_message *request)
{
    send_call(request);
    return await_calls();
}

static int start(void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct mon_error err;
    (void)state;
    agent.base = rpc_new_loop();
    agent.tls = rpc_tls_create(&(struct rpc_key){true, {1}}, &err);
    agent.service = service_create(agent.base, NULL, &err);
    agent.server = rpc_server_create(agent.base, agent.tls, (struct sockaddr *)&address, sizeof(address),
                                     &service_handlers, agent.service, &err);
    agent.client = rpc_client_create(agent.base, agent.tls, 60000, on_end, NULL);
    address.sin_port = htons(rpc_server_port(agent.server));
    agent.pending =
        rpc_client_connect(agent.client, (struct sockaddr *)&address, sizeof(address), on_reply, NULL, &err);
    return await_calls() != NULL ? 0 : -1;
}

static int stop(void **state)
{
    (void)state;
    rpc_client_destroy(agent.client);
    rpc_server_destroy(agent.server);
    service_destroy(agent.service);
    rpc_free_loop(agent.base);
    rpc_tls_destroy(agent.tls);
    rpc_message_free(agent.reply);
    agent.reply = NULL;
    return 0;
}

static struct rpc_device first_device;
static struct rpc_message open_sim = {
    .call = RPC_OPEN, .setup = {"sim", "", 0}, .count = 1, .devices = &first_device};

static void work_before_open_is_refused(void **state)
{
    (void)state;
    assert_null(call(&(struct rpc_message){.call = RPC_PROBE}));
    assert_holds(agent.end.text, "the devices are not open");
}

static void a_task_of_an_unopened_device_is_refused(void **state)
{
    (void)state;
    assert_non_null(call(&open_sim));
    assert_null(
        call(&(struct rpc_message){.call = RPC_TRACE, .count = 1, .tasks = &(struct rpc_task){.device = 1}}));
    assert_holds(agent.end.text, "a device that is not open");
}

static void too_many_packets_fail_the_device_by_name(void **state)
{
    struct rpc_task tasks[DEVICE_MAX_TURN_PACKETS / RPC_MAX_TIMES + 1] = {{0}};
    (void)state;
    assert_non_null(call(&open_sim));
    const struct rpc_message *reply = call(&(struct rpc_message){
        .call = RPC_PROBE, .work.times = RPC_MAX_TIMES, .count = MON_COUNT(tasks), .tasks = tasks});
    assert_non_null(reply);
    assert_holds(reply->text, "pass the limit of 4194304 a turn");
    assert_true(reply->measurements[0].outcome == RPC_DEVICE_ERROR &&
                reply->measurements[0].summary.sent == 0);
}

static void too_many_calls_are_refused(void **state)
{
    struct rpc_message probe = {.call = RPC_PROBE,
                                .work = {.times = RPC_MAX_TIMES, .interval_ms = 100, .timeout_ms = 10},
                                .count = 1,
                                .tasks = &(struct rpc_task){.sport = 49152, .peer = {"10.1.0.1"}}};
    (void)state;
    assert_non_null(call(&open_sim));
    for (int i = 0; i <= SERVICE_MAX_CALLS; i++)
        send_call(&probe);
    assert_null(await_calls());
    assert_holds(agent.end.text, "limit of 256 calls");
}

static void channels_past_the_limit_fail_alone(void **state)
{
    struct rpc_task tasks[CHANNEL_MAX_PEERS + 1];
    uint8_t descriptor[RPC_MAX_REGION_BYTES];
    (void)state;
    const struct rpc_message *reply = call(&(struct rpc_message){
        .call = RPC_OPEN, .setup = {"1000", "127.0.0.1", 0}, .count = 1, .devices = &first_device});
    assert_true(reply != NULL && reply->ports[0].responding);
    struct rpc_region own = reply->ports[0].region;
    own.bytes = memcpy(descriptor, own.bytes, own.size);
    for (size_t i = 0; i < MON_COUNT(tasks); i++)
        tasks[i] = (struct rpc_task){.peer = {"127.0.0.1"}, .generation = i + 1, .region = own};
    reply = call(&(struct rpc_message){.call = RPC_LISTEN, .count = MON_COUNT(tasks), .tasks = tasks});
    assert_non_null(reply);
    assert_int_equal(reply->listeners[CHANNEL_MAX_PEERS - 1].outcome, RPC_DONE);
    assert_int_equal(reply->listeners[CHANNEL_MAX_PEERS].outcome, RPC_CHANNEL_FAILED);
    assert_holds(reply->text, "limit of 64 channels come in");

    for (size_t i = 0; i < MON_COUNT(tasks); i++)
        tasks[i].listener = reply->listeners[i];
    reply = call(
        &(struct rpc_message){.call = RPC_PROBE, .work.times = 1, .count = MON_COUNT(tasks), .tasks = tasks});
    assert_non_null(reply);
    assert_int_equal(reply->measurements[CHANNEL_MAX_PEERS].outcome, RPC_CHANNEL_FAILED);
    assert_holds(reply->text, "limit of 64 channels go out");
}

static void a_host_log_begins_with_its_set_up_file_even_after_a_failure(void **state)
{
    struct mon_error err;
    struct station *station = station_create(&open_sim, "logs", &err);
    struct probe_batch batch = {.work = &(struct rpc_work){.times = 1},
                                .tasks = &(struct rpc_task){.peer = {"10.1.0.2"}},
                                .count = 1,
                                .results = &(struct rpc_measurement){.outcome = RPC_DONE},
                                .samples = &(HcommNicDiagSample){0}};
    glob_t found;
    (void)state;
    struct unit *unit = &station->units[0];
    assert_true(device_open(&unit->device, &err));
    scratch_write("logs", "in the way");
    assert_false(host_log_turn(&unit->log, &unit->device, &batch, &err));
    unlink("logs");
    assert_true(host_log_turn(&unit->log, &unit->device, &batch, &err));
    assert_int_equal(glob("logs/npu0/*.txt", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
    globfree(&found);
    station_destroy(station);
}

static void only_the_newest_counter_readings_are_kept(void **state)
{
    struct mon_error err;
    struct station *station = station_create(&open_sim, NULL, &err);
    uint32_t count = 0;
    (void)state;
    assert_non_null(station);
    /* Until the device is open its readings are errors, so those that remain can be told from the first. */
    for (int i = 0; i < RPC_QUEUED_READINGS + 5; i++) {
        assert_true(i != 6 || device_open(&station->units[0].device, &err));
        station_sample(station);
        for (bool queued = true; queued; usleep(100)) {
            pthread_mutex_lock(&station->units[0].lock);
            queued = station->units[0].sampling_queued;
            pthread_mutex_unlock(&station->units[0].lock);
        }
    }
    /* What one controller has taken is still there for the other. */
    for (int controller = 0; controller < 2; controller++) {
        uint64_t seen[RPC_MAX_DEVICES] = {0};
        struct rpc_reading *readings = station_take_readings(station, seen, &count);
        assert_int_equal(count, RPC_QUEUED_READINGS);
        assert_true(!readings[0].valid && readings[1].valid && readings[count - 1].valid);
        free(readings);
        free(station_take_readings(station, seen, &count));
        assert_int_equal(count, 0);
    }
    station_destroy(station);
}

#define AGENT_TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        AGENT_TEST(work_before_open_is_refused),
        AGENT_TEST(a_task_of_an_unopened_device_is_refused),
        AGENT_TEST(too_many_packets_fail_the_device_by_name),
        AGENT_TEST(too_many_calls_are_refused),
        AGENT_TEST(channels_past_the_limit_fail_alone),
        SCRATCH_TEST(a_host_log_begins_with_its_set_up_file_even_after_a_failure),
        cmocka_unit_test(only_the_newest_counter_readings_are_kept),
    };
    char *run = mon_format("limits-%d", (int)getpid());
    setenv("HCOMM_MOCK_RUN_ID", run, 1);
    free(run);
    rpc_prepare_process();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
