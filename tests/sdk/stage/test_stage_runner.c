/* The stage runner, with stages that are linked in and an owner that records what comes out. */
#include <stdio.h>

#include "kit_base.h"
#include "kit_stage.h"
#include "test.h"

enum {
    FLOW = 7
};

static char trail[256]; /* a stage's number for each visit; T, D or X where a packet ends */
static char logged[256];
static struct kit_packets out;
static const HcommNicStageHost *hosts[KIT_MAX_STAGES];
static HcommNicPacket *kept;
static bool flow_open;
static struct kit_stage stages[KIT_MAX_STAGES];
static struct kit_stage_error error;

/* What the middle stage does. */
static enum {
    PASS,
    DROP,
    HOLD,
    OVERRUN,
    NONSENSE,
    RELEASE_AND_PASS
} habit;

static void mark(char letter)
{
    trail[strlen(trail)] = letter;
}

static void expect_trail(const char *expected)
{
    assert_string_equal(trail, expected);
    memset(trail, 0, sizeof trail);
}

static HcommNicStageVerdict act(const HcommNicStageHost *host, HcommNicPacket *packet)
{
    mark((char)('0' + host->position));
    if (host->position != 1 || habit == PASS)
        return HCOMM_NIC_STAGE_PASS;
    kept = packet;
    if (habit == OVERRUN)
        packet->length = (uint32_t)(packet->end - packet->data) + 1;
    if (habit == RELEASE_AND_PASS)
        host->release(host, packet, HCOMM_NIC_STAGE_PASS);
    return habit == DROP       ? HCOMM_NIC_STAGE_DROP
           : habit == HOLD     ? HCOMM_NIC_STAGE_HOLD
           : habit == NONSENSE ? (HcommNicStageVerdict)3
                               : HCOMM_NIC_STAGE_PASS;
}

static HcommNicStageVerdict outgoing(void *ctx, HcommNicPacket *packet)
{
    const HcommNicStageHost *host = ctx;
    uint8_t header[HCOMM_NIC_STAGE_ROOM] = {(uint8_t)host->position};
    assert_true(HcommNicPacketPush(packet, header, sizeof header));
    return act(host, packet);
}

static HcommNicStageVerdict incoming(void *ctx, HcommNicPacket *packet)
{
    const HcommNicStageHost *host = ctx;
    uint8_t header[HCOMM_NIC_STAGE_ROOM] = {0};
    if (packet->kind != HCOMM_NIC_PACKET_CONTROL || packet->origin != host->position) {
        assert_true(HcommNicPacketPull(packet, header, sizeof header));
        assert_int_equal(header[0], host->position);
    } else {
        assert_memory_equal(packet->data, "hello", packet->length);
    }
    return act(host, packet);
}

static int32_t create(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx)
{
    if (values[0].number == 9)
        host->report(host, "nine is unlucky");
    hosts[host->position] = host;
    *ctx = (void *)host;
    return values[0].number >= 8 ? HCCL_E_MEMORY : 0;
}

static void timer(void *ctx)
{
    const HcommNicStageHost *host = ctx;
    assert_int_equal(host->now(host), 500);
    host->release(host, kept, HCOMM_NIC_STAGE_PASS);
    mark('t');
}

static void destroy(void *ctx)
{
    mark((char)('a' + ((const HcommNicStageHost *)ctx)->position));
}

static const HcommNicStageParam params[] = {
    {.name = "size", .defaultValue = "3", .min = -1, .max = 9},
    {.name = "colour",
     .defaultValue = "red",
     .type = HCOMM_NIC_PARAM_CHOICE,
     .choices = (const char *const[]){"red", "blue", NULL}},
    {.name = "label", .help = "Any word.", .type = HCOMM_NIC_PARAM_TEXT},
};

static const HcommNicStageOps good = {
    HCOMM_NIC_STAGE_HEADER, "good", outgoing, incoming, create, destroy, timer, NULL, params, 2};

static void transmit(void *owner, HcommNicPacket *packet)
{
    mark('T');
    kit_packets_append(owner, packet);
}

static void deliver(void *owner, HcommNicPacket *packet)
{
    mark('D');
    kit_packets_append(owner, packet);
}

static void dropped(void *owner, HcommNicPacket *packet, bool was_outgoing)
{
    (void)owner;
    mark(was_outgoing ? 'X' : 'x');
    kit_packet_free(packet);
}

static bool address(void *owner, HcommNicPacket *packet)
{
    (void)owner;
    return flow_open && packet->flow == FLOW;
}

static struct kit_pipeline *assemble(uint32_t count)
{
    static const struct kit_pipeline_owner ends = {transmit, deliver, dropped, address, NULL};
    return kit_pipeline_create(&(struct kit_pipeline_config){stages, count, 4, 1, 0, &ends, &out}, &error);
}

static void keep_line(HcommNicLogLevel level, const char *source, const char *message)
{
    (void)level, (void)source;
    snprintf(logged, sizeof logged, "%s", message);
}

static int set_up(void **state)
{
    static const HcommNicHost host = {.header = {1, HCOMM_NIC_HOST_MAGIC_WORD, sizeof host, 0},
                                      .log = keep_line};

    (void)state;
    kit_set_host(&host);
    memset(trail, 0, sizeof trail);
    habit = PASS;
    flow_open = true;
    for (uint32_t i = 0; i < KIT_MAX_STAGES; i++)
        if (!kit_stage_adopt(&stages[i], &good, &error))
            return -1;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kit_packets_free(&out);
    for (uint32_t i = 0; i < KIT_MAX_STAGES; i++)
        kit_stage_close(&stages[i]);
    return 0;
}

static void send_one(struct kit_pipeline *pipeline)
{
    HcommNicPacket *packet = kit_packet_new(4);
    assert_non_null(packet);
    memcpy(packet->data, "abc", 4);
    packet->flow = FLOW;
    kit_pipeline_send(pipeline, packet, 100);
}

static void packets_go_out_in_order_and_come_in_in_reverse(void **state)
{
    struct kit_pipeline *pipeline = assemble(KIT_MAX_STAGES);

    (void)state;
    send_one(pipeline);
    expect_trail("01234567T");
    assert_false(HcommNicPacketPush(out.head, "x", 1));
    kit_pipeline_receive(pipeline, kit_packets_take(&out), 200);
    expect_trail("76543210D");
    assert_int_equal(out.head->length, 4);
    assert_string_equal(out.head->data, "abc");
    assert_false(HcommNicPacketPull(out.head, logged, 5));
    assert_int_not_equal(hosts[0]->random(hosts[0]), hosts[1]->random(hosts[1]));
    assert_int_equal(hosts[0]->checkRoute(hosts[0], 0, (uint32_t[]){0}, 1, logged, sizeof logged),
                     HCOMM_NIC_ROUTE_IMPOSSIBLE);
    kit_pipeline_destroy(pipeline);
    expect_trail("hgfedcba");
    assert_null(assemble(KIT_MAX_STAGES + 1));
    assert_string_equal(error.text, "there are 9 stages; the limit is 8");
}

static void the_room_at_each_end_is_shared_by_the_stages(void **state)
{
    static const uint8_t header[257];
    HcommNicPacket *packet = kit_packet_new(4);

    (void)state;
    assert_non_null(packet);
    assert_int_equal(packet->end - (packet->data + packet->length), 256);
    assert_false(HcommNicPacketPush(packet, header, 257));
    assert_true(HcommNicPacketPush(packet, header, 256));
    kit_packet_free(packet);
}

static void no_stages_is_a_bypass(void **state)
{
    struct kit_pipeline *pipeline = assemble(0);

    (void)state;
    send_one(pipeline);
    kit_pipeline_receive(pipeline, kit_packets_take(&out), 200);
    expect_trail("TD");
    assert_int_equal(kit_pipeline_due_ns(pipeline), KIT_STAGE_NEVER);
    out.head->kind = HCOMM_NIC_PACKET_CONTROL;
    kit_pipeline_receive(pipeline, kit_packets_take(&out), 200);
    expect_trail("x");
    kit_pipeline_destroy(pipeline);
}

static void a_stage_drops_or_holds(void **state)
{
    struct kit_pipeline *pipeline = assemble(3);

    (void)state;
    habit = DROP;
    send_one(pipeline);
    expect_trail("01X");
    habit = HOLD;
    send_one(pipeline);
    hosts[1]->setTimer(hosts[1], 500);
    assert_int_equal(kit_pipeline_due_ns(pipeline), 500);
    kit_pipeline_tick(pipeline, 499);
    expect_trail("01");
    kit_pipeline_tick(pipeline, 500);
    expect_trail("t2T");
    assert_int_equal(kit_pipeline_due_ns(pipeline), KIT_STAGE_NEVER);

    kit_pipeline_receive(pipeline, kit_packets_take(&out), 200);
    hosts[1]->setTimer(hosts[1], 500);
    kit_pipeline_tick(pipeline, 500);
    expect_trail("21t0D");

    /* What is released after its flow has closed meets no other stage. */
    send_one(pipeline);
    kit_pipeline_close_flow(pipeline, FLOW, 300);
    hosts[1]->setTimer(hosts[1], 500);
    kit_pipeline_tick(pipeline, 500);
    expect_trail("01tX");
    send_one(pipeline); /* still held at the end: the leak checker sees that it is freed */
    kit_pipeline_destroy(pipeline);
}

static void a_control_packet_runs_between_twins(void **state)
{
    struct kit_pipeline *pipeline = assemble(4);
    const uint8_t big[KIT_MAX_CONTROL_BYTES + 1] = {0};

    (void)state;
    assert_int_equal(hosts[1]->sendControl(hosts[1], FLOW, "hello", 5), 0);
    kit_pipeline_tick(pipeline, 0);
    expect_trail("23T");
    kit_pipeline_receive(pipeline, kit_packets_take(&out), 200);
    expect_trail("321");
    assert_int_equal(hosts[1]->sendControl(hosts[1], FLOW, big, sizeof big), HCCL_E_PARA);
    assert_int_equal(hosts[1]->sendControl(hosts[1], FLOW, big, sizeof big - 1), 0);
    flow_open = false;
    assert_int_equal(hosts[1]->sendControl(hosts[1], FLOW, big, 1), HCCL_E_NOT_FOUND);
    kit_pipeline_destroy(pipeline);
}

static void a_faulty_stage_is_named_and_contained(void **state)
{
    static const char *const faults[][2] = {{"01X", "stage good left a packet's data"},
                                            {"01X", "stage good gave a verdict"},
                                            {"012T", "stage good released a packet and"}};

    (void)state;
    for (int i = 0; i < 3; i++) {
        struct kit_pipeline *pipeline = assemble(3);
        habit = OVERRUN + i;
        send_one(pipeline);
        expect_trail(faults[i][0]);
        assert_non_null(strstr(logged, faults[i][1]));
        hosts[0]->release(hosts[0], out.head, HCOMM_NIC_STAGE_PASS);
        assert_string_equal(logged, "stage good released a packet that it does not hold");
        kit_pipeline_destroy(pipeline);
        expect_trail("cba");
    }
}

static void expect_refusal(const HcommNicStageOps *ops, const char *words)
{
    struct kit_stage stage;
    assert_false(kit_stage_adopt(&stage, ops, &error));
    kit_stage_close(&stage);
    if (strstr(error.text, words) == NULL)
        fail_msg("\"%s\" does not say \"%s\"", error.text, words);
}

#define REFUSED(change, words) (ops = good, (change), expect_refusal(&ops, words))

static void tables_are_validated(void **state)
{
    const HcommNicStageParam twice[] = {params[0], params[0]};
    const HcommNicStageParam wrong[] = {
        params[0], {.name = "n", .defaultValue = "1"}, {.name = "c", .type = HCOMM_NIC_PARAM_CHOICE}};
    HcommNicStageOps ops;
    struct kit_stage stage;

    (void)state;
    expect_refusal(NULL, "returned NULL");
    REFUSED(ops.header.magicWord = HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, "magic word is 0x0fcf0f1f");
    REFUSED(ops.header.version = 2, "stage ABI version 2");
    REFUSED(ops.header.size = 32, "size is 32");
    REFUSED(ops.header.size = 44, "size is 44");
    REFUSED(ops.name = NULL, "name must be");
    REFUSED(ops.name = "two words", "name must be");
    REFUSED(ops.name = "abcdefghijklmnopqrstuvwxyz012345", "1 to 31");
    REFUSED(ops.outgoing = ops.incoming = NULL, "neither");
    REFUSED(ops.paramCount = 33, "at most 32");
    REFUSED(ops.params = NULL, "must list");
    REFUSED(ops.params = twice, "declares size twice");
    REFUSED(ops.params = wrong, "bad default: n must be");
    REFUSED(ops.params = wrong + 2, "params[0]");

    HcommNicStageParam most[HCOMM_NIC_STAGE_MAX_PARAMS];
    char names[HCOMM_NIC_STAGE_MAX_PARAMS][HCOMM_NIC_STAGE_MAX_NAME + 1];
    for (uint32_t i = 0; i < HCOMM_NIC_STAGE_MAX_PARAMS; i++) {
        snprintf(names[i], sizeof names[i], "%031u", i);
        most[i] = (HcommNicStageParam){.name = names[i], .defaultValue = "0"};
    }
    ops = good;
    ops.name = names[0];
    ops.params = most;
    ops.paramCount = HCOMM_NIC_STAGE_MAX_PARAMS;
    assert_true(kit_stage_adopt(&stage, &ops, &error));
    kit_stage_close(&stage);

    /* An older table ends early, and a newer one has more than this release reads. */
    ops = good;
    ops.header.size = offsetof(HcommNicStageOps, create);
    assert_true(kit_stage_adopt(&stage, &ops, &error));
    assert_true(stage.ops.incoming == incoming && stage.ops.create == NULL && stage.ops.paramCount == 0);
    ops.header.size = sizeof ops + 64;
    assert_true(kit_stage_adopt(&stage, &ops, &error));
    kit_stage_close(&stage);

    assert_false(kit_stage_open(&stage, HCOMM_BUILD_DIR "/absent.so", &error));
    assert_non_null(strstr(error.text, "absent.so"));
    assert_false(kit_stage_open(&stage, "libm.so.6", &error));
    assert_string_equal(error.text, "libm.so.6 is not a stage: it does not export HcommNicStageGetOps");
    kit_stage_close(&stage);
}

static void parameters_are_checked_by_name(void **state)
{
    static const char *const bad[] = {"10", "-2", "", " 1", "1x", "1.5", "99999999999999999999"};
    HcommNicStageOps needy = good;

    (void)state;
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_false(kit_stage_set(&stages[1], "size", bad[i], &error));
        assert_non_null(strstr(error.text, "size must be a whole number from -1 to 9"));
    }
    assert_int_equal(stages[1].values[0].number, 3);
    assert_false(kit_stage_set(&stages[1], "colour", "Red", &error));
    assert_string_equal(error.text, "colour must be one of red, blue; not \"Red\"");
    assert_false(kit_stage_set(&stages[1], "color", "red", &error));
    assert_string_equal(error.text, "stage good has no parameter \"color\"; it takes size, colour");
    assert_true(kit_stage_set(&stages[1], "colour", "blue", &error));
    assert_int_equal(stages[1].values[1].number, 1);

    assert_true(kit_stage_set(&stages[1], "size", "9", &error));
    assert_null(assemble(3));
    assert_string_equal(error.text, "stage good: nine is unlucky");
    expect_trail("a");
    assert_true(kit_stage_set(&stages[1], "size", "8", &error));
    assert_null(assemble(3));
    assert_string_equal(error.text, "stage good: out of memory");

    needy.paramCount = 3;
    kit_stage_close(&stages[0]);
    assert_true(kit_stage_adopt(&stages[0], &needy, &error));
    assert_null(assemble(1));
    assert_string_equal(error.text, "stage good: the parameter label is required. Any word.");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(packets_go_out_in_order_and_come_in_in_reverse),
        CASE(the_room_at_each_end_is_shared_by_the_stages),
        CASE(no_stages_is_a_bypass),
        CASE(a_stage_drops_or_holds),
        CASE(a_control_packet_runs_between_twins),
        CASE(a_faulty_stage_is_named_and_contained),
        CASE(tables_are_validated),
        CASE(parameters_are_checked_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
