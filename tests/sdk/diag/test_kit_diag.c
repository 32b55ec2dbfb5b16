/* The parts of the kit's diagnostics that need no network. */
#include "test.h"

#include <stdio.h>
#include <string.h>

#include "diag_batch.h"
#include "diag_lldp.h"

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1
#define MANDATORY                          \
    "\x02\x07\x04\x02\x00\x00\x00\x00\x2a" \
    "\x04\x06\x05swp17"                    \
    "\x06\x02\x00\x78"

static void packet_has_the_documented_layout(void **state)
{
    (void)state;
    const struct diag_packet packet = {DIAG_PACKET_PROBE, 132, 0x0102030405060708, 9, 49152, 4};
    uint8_t bytes[KIT_DIAG_HEADER_BYTES];
    diag_packet_write(&packet, bytes);
    assert_memory_equal(bytes, "HNDP\1\1\x84\4\1\2\3\4\5\6\7\10\0\0\0\11\0\0\xc0\0", sizeof bytes);

    struct diag_packet read;
    assert_false(diag_packet_read(bytes, sizeof bytes - 1, &read));
    assert_true(diag_packet_answer(bytes, sizeof bytes, 5 * KIT_NS_PER_S, 0));
    assert_true(diag_packet_read(bytes, sizeof bytes, &read));
    assert_int_equal(read.kind, DIAG_PACKET_PROBE_REPLY);
    assert_int_equal(read.value, UINT32_MAX);
    assert_false(diag_packet_answer(bytes, sizeof bytes, 0, 0));
    bytes[4] = 2;
    assert_false(diag_packet_read(bytes, sizeof bytes, &read));
}

enum {
    FLOWS = 5,
    COUNT = 40,
    TIMEOUT_US = 100
};

static void start_batch(HcommNicDiagFlow *flows, HcommNicDiagFlowResult *results, struct diag_batch **batch)
{
    for (int f = 0; f < FLOWS; f++) {
        flows[f] = (HcommNicDiagFlow){.srcPort = (uint16_t)(50000 + f)};
        results[f] = (HcommNicDiagFlowResult){0};
        snprintf(flows[f].peer.text, sizeof flows[f].peer.text, "192.0.2.%d", f + 1);
    }
    *batch = diag_batch_new(&(HcommNicDiagProbeParams){.count = COUNT, .timeoutUs = TIMEOUT_US}, flows, FLOWS,
                            results);
    assert_non_null(*batch);
}

/* Whatever is lost, repeated, stale or misaddressed, each sample is what became of its own packet. */
static void ledger_gives_each_packet_its_fate(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        HcommNicDiagFlow flows[FLOWS];
        HcommNicDiagFlowResult results[FLOWS];
        HcommNicDiagSample samples[FLOWS * COUNT], expected[FLOWS * COUNT] = {0};
        uint32_t led[FLOWS] = {0};
        struct diag_batch *batch;
        start_batch(flows, results, &batch);
        for (uint32_t index = 0; index < FLOWS * COUNT; index++) {
            uint8_t header[KIT_DIAG_HEADER_BYTES];
            struct diag_packet packet;
            assert_true(diag_batch_next(batch, header));
            assert_true(diag_packet_read(header, sizeof header, &packet));
            const uint32_t f = packet.value - 50000, fate = test_random(&random) % 8;
            const int64_t before_ns = 1000000 * (int64_t)(index + 1),
                          left_ns = before_ns + (fate % 2 ? 300 : 0);
            const uint64_t rtt_ns = test_random(&random) % 200000;
            HcommNicDiagSample *sample = &expected[f * COUNT + index / FLOWS];
            led[f] += index % FLOWS == 0;
            diag_batch_attempted(batch, fate != 0, before_ns, before_ns + 500);
            if (left_ns != before_ns)
                diag_batch_stamp(batch, flows[f].srcPort, left_ns);

            packet.kind = DIAG_PACKET_PROBE_REPLY;
            packet.value = test_random(&random) % 5000000;
            struct diag_packet stale = packet;
            stale.token++;
            diag_batch_reply(batch, &stale, &batch->peers[f], left_ns);
            diag_batch_reply(batch, &packet, &batch->peers[(f + 1) % FLOWS], left_ns);
            sample->outcome = fate == 0 ? HCOMM_NIC_DIAG_NOT_SENT : HCOMM_NIC_DIAG_LOST;
            if (fate < 3)
                continue;
            diag_batch_reply(batch, &packet, &batch->peers[f], left_ns + (int64_t)rtt_ns + packet.value);
            diag_batch_reply(batch, &packet, &batch->peers[f], left_ns + KIT_NS_PER_S);
            *sample = (HcommNicDiagSample){rtt_ns, packet.value,
                                           rtt_ns > TIMEOUT_US * 1000 ? HCOMM_NIC_DIAG_LATE
                                                                      : HCOMM_NIC_DIAG_ANSWERED};
        }
        assert_false(diag_batch_settled(batch));
        diag_batch_finish(batch, samples);
        assert_memory_equal(samples, expected, sizeof samples);
        for (int f = 0; f < FLOWS; f++)
            assert_int_equal(led[f], COUNT / FLOWS);
    }
}

static void a_short_interval_is_raised(void **state)
{
    const HcommNicDiagFlow flow = {.peer = {"192.0.2.1"}};
    HcommNicDiagFlowResult result = {0};
    HcommNicDiagSample sample;
    struct diag_batch *batch =
        diag_batch_new(&(HcommNicDiagProbeParams){1, 49, 1, 0, {0}}, &flow, 1, &result);
    (void)state;

    assert_non_null(batch);
    assert_int_equal(diag_batch_next_round_ns(batch, 0), 50 * KIT_NS_PER_US);
    diag_batch_finish(batch, &sample);
}

static void silence_at_a_full_socket_is_not_loss(void **state)
{
    (void)state;
    HcommNicDiagFlow flows[FLOWS];
    HcommNicDiagFlowResult results[FLOWS];
    HcommNicDiagSample samples[FLOWS * COUNT];
    struct diag_batch *batch;
    start_batch(flows, results, &batch);
    for (int i = 0; i < FLOWS * COUNT; i++)
        diag_batch_attempted(batch, true, i, i);
    batch->overflowed[1] = true;
    results[2].status = HCCL_E_TCP_CONNECT;
    diag_batch_finish(batch, samples);
    assert_int_equal(results[0].sent, COUNT);
    assert_int_equal(results[1].sent, 0);
    assert_int_equal(results[2].sent, 0);
}

static void lldp_reads_names_and_the_first_ipv4_address(void **state)
{
    (void)state;
    HcommNicDiagNeighbor neighbor;
    uint16_t ttl_s;
    assert_true(diag_lldp_parse(BYTES(MANDATORY "\x0a\x08to\x1br\n-9\0"
                                                "\x10\x12\x11\x02"
                                                "0123456789abcdef"
                                                "\x10\x0c\x05\x01\xc0\x00\x02\x09\x02\0\0\0\1\0"
                                                "\x10\x0c\x05\x01\xc0\x00\x02\x0a\x02\0\0\0\1\0"
                                                "\0\0padding"),
                                &neighbor, &ttl_s));
    assert_string_equal(neighbor.chassis, "02:00:00:00:00:2a");
    assert_string_equal(neighbor.port, "swp17");
    assert_string_equal(neighbor.name, "to r -9");
    assert_string_equal(neighbor.management.text, "192.0.2.9");
    assert_int_equal(ttl_s, 120);

    assert_true(diag_lldp_parse(BYTES("\x02\x06\x05\x01\xc0\x00\x02\x07\x04\x02\x07x\x06\x02\0\1"), &neighbor,
                                &ttl_s));
    assert_string_equal(neighbor.chassis, "192.0.2.7");
    assert_string_equal(neighbor.management.text, "");
}

static void a_numbered_port_is_known_by_its_description(void **state)
{
    (void)state;
    HcommNicDiagNeighbor neighbor;
    uint16_t ttl_s;
#define PORT_504                \
    "\x02\x02\x07x\x04\x04\x07" \
    "504\x06\x02\0\1"
    assert_true(diag_lldp_parse(BYTES(PORT_504 "\x08\x08xe-0/0/7"), &neighbor, &ttl_s));
    assert_string_equal(neighbor.port, "xe-0/0/7");
    assert_true(diag_lldp_parse(BYTES(PORT_504 "\x08\x07to gpu1"), &neighbor, &ttl_s));
    assert_string_equal(neighbor.port, "504");
    assert_true(diag_lldp_parse(BYTES(MANDATORY "\x08\x04gpu1"), &neighbor, &ttl_s));
    assert_string_equal(neighbor.port, "swp17");
}

static void a_clock_that_steps_forward_makes_no_probe_late(void **state)
{
    (void)state;
    const HcommNicDiagFlow flow = {.peer = {"192.0.2.9"}};
    for (int stepped = 0; stepped <= 1; stepped++) {
        HcommNicDiagFlowResult result = {0};
        HcommNicDiagSample sample;
        struct diag_batch *batch =
            diag_batch_new(&(HcommNicDiagProbeParams){.count = 1, .timeoutUs = 100}, &flow, 1, &result);
        diag_batch_attempted(batch, true, 0, 1);
        diag_batch_reply(batch, &(struct diag_packet){.kind = DIAG_PACKET_PROBE_REPLY, .token = batch->token},
                         &batch->peers[0], KIT_NS_PER_S + 9);
        batch->clock_step_ns = stepped * KIT_NS_PER_S;
        diag_batch_finish(batch, &sample);
        assert_int_equal(sample.outcome, stepped ? HCOMM_NIC_DIAG_NOT_SENT : HCOMM_NIC_DIAG_LATE);
    }
}

static void lldp_refuses_malformed_frames(void **state)
{
    (void)state;
    HcommNicDiagNeighbor neighbor;
    uint16_t ttl_s;
    for (size_t length = 0; length < sizeof MANDATORY - 1; length++)
        assert_false(diag_lldp_parse((const uint8_t *)MANDATORY, length, &neighbor, &ttl_s));
    assert_false(diag_lldp_parse(BYTES(MANDATORY "\x0a\x09short"), &neighbor, &ttl_s));
    assert_false(diag_lldp_parse(BYTES(MANDATORY MANDATORY), &neighbor, &ttl_s));
}

static void driver_statistics_are_summed_by_priority(void **state)
{
    (void)state;
    HcommNicDiagCounters counters = {0};
    diag_counters_add_statistic(&counters, "rx_prio3_pause", 5);
    diag_counters_add_statistic(&counters, "rx_prio4_pause", 6);
    diag_counters_add_statistic(&counters, "rx_prio4_pause_duration", 1000);
    assert_int_equal(counters.present, 1U << HCOMM_NIC_DIAG_RX_PFC);
    assert_int_equal(counters.values[HCOMM_NIC_DIAG_RX_PFC], 11);
}

static void path_ends_at_the_peer_or_the_last_answer(void **state)
{
    (void)state;
    const HcommNicDiagAddress peer = {"192.0.2.9"};
    HcommNicDiagPath path = {.hops = {{""}, {"192.0.2.9"}, {"192.0.2.1"}}};
    diag_finish_path(&path, &peer);
    assert_true(path.hopCount == 2 && path.reached && path.hops[2].text[0] == '\0');
    path = (HcommNicDiagPath){.hops = {{"192.0.2.1"}, {""}, {"192.0.2.2"}}};
    diag_finish_path(&path, &peer);
    assert_true(path.hopCount == 3 && !path.reached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packet_has_the_documented_layout),
        cmocka_unit_test(ledger_gives_each_packet_its_fate),
        cmocka_unit_test(a_short_interval_is_raised),
        cmocka_unit_test(silence_at_a_full_socket_is_not_loss),
        cmocka_unit_test(lldp_reads_names_and_the_first_ipv4_address),
        cmocka_unit_test(lldp_refuses_malformed_frames),
        cmocka_unit_test(a_numbered_port_is_known_by_its_description),
        cmocka_unit_test(a_clock_that_steps_forward_makes_no_probe_late),
        cmocka_unit_test(driver_statistics_are_summed_by_priority),
        cmocka_unit_test(path_ends_at_the_peer_or_the_last_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
