/* The frames between two processes, and their limits. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim_wire.h"
#include "test.h"

static struct sim_wire sender, receiver;
static HcommNicPacket *packet;
static int ends[2];

static size_t send_cap = SIZE_MAX; /* 0 fails the call */

ssize_t __real_send(int fd, const void *data, size_t bytes, int flags);
ssize_t __wrap_send(int fd, const void *data, size_t bytes, int flags)
{
    errno = ENOBUFS;
    return send_cap == 0 ? -1 : __real_send(fd, data, bytes < send_cap ? bytes : send_cap, flags);
}

static int set_up(void **state)
{
    (void)state;
    memset(&sender, 0, sizeof sender);
    memset(&receiver, 0, sizeof receiver);
    packet = kit_packet_new(SIM_MAX_PACKET_BYTES + 1);
    assert_non_null(packet);
    memset(packet->data, 7, packet->length);
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
}

static int tear_down(void **state)
{
    (void)state;
    sim_wire_fini(&sender);
    sim_wire_fini(&receiver);
    kit_packet_free(packet);
    return close(ends[0]) | close(ends[1]);
}

static void carry(void)
{
    for (bool more = true; more;) {
        more = sim_wire_flush(&sender, ends[0]);
        assert_true(sim_wire_receive(&receiver, ends[1]) >= 0);
    }
}

static void packets_arrive_when_due_up_to_a_limit(void **state)
{
    uint64_t random = 1;
    uint64_t latest_ns = 0;
    uint32_t count = 0;

    (void)state;
    for (uint32_t i = 0; i < SIM_WIRE_MAX_ARRIVALS + 10; i++) {
        packet->length = packet->entropy = (uint16_t)(1 + test_random(&random) % 1000);
        assert_true(sim_wire_put(&sender, packet, packet->length));
    }
    carry();
    assert_null(sim_wire_take(&receiver, 0));
    for (HcommNicPacket *arrival; (arrival = sim_wire_take(&receiver, 1000)) != NULL; count++) {
        assert_in_range(arrival->entropy, latest_ns, 1000);
        assert_int_equal(arrival->length, latest_ns = arrival->entropy);
        assert_memory_equal(arrival->data, packet->data, arrival->length);
        kit_packet_free(arrival);
    }
    assert_int_equal(count, SIM_WIRE_MAX_ARRIVALS);
    shutdown(ends[0], SHUT_WR);
    assert_int_equal(sim_wire_receive(&receiver, ends[1]), -EPIPE);
}

static void the_backlog_and_the_frame_are_bounded(void **state)
{
    uint32_t count = 0;

    (void)state;
    packet->length = SIM_MAX_PACKET_BYTES;
    while (count < 1000 && sim_wire_put(&sender, packet, 0))
        count++;
    assert_int_equal(count, SIM_WIRE_MAX_BACKLOG_BYTES / (SIM_FRAME_HEADER_BYTES + SIM_MAX_PACKET_BYTES));
    carry();
    assert_int_equal(receiver.arrival_count, count);
    packet->length++;
    assert_true(sim_wire_put(&sender, packet, 0));
    assert_false(sim_wire_flush(&sender, ends[0]));
    assert_int_equal(sim_wire_receive(&receiver, ends[1]), -EPROTO);
}

static void a_passing_error_in_mid_frame_loses_nothing(void **state)
{
    (void)state;
    packet->length = 100;
    assert_true(sim_wire_put(&sender, packet, 0));
    send_cap = 50;
    assert_true(sim_wire_flush(&sender, ends[0]));
    send_cap = 0;
    assert_true(sim_wire_flush(&sender, ends[0]));
    send_cap = SIZE_MAX;
    carry();
    assert_true(receiver.arrival_count == 1 && receiver.input_bytes == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(packets_arrive_when_due_up_to_a_limit, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_backlog_and_the_frame_are_bounded, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_passing_error_in_mid_frame_loses_nothing, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
