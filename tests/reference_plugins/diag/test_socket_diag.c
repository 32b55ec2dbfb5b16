/* The socket back end on loopback. Routers, LLDP and real loss are in tests/system/diag. */
#include "diag_device.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "diag_packet.h"

enum {
    SRC_PORT = 21000, /* below the ports that the kernel hands out */
    PORT = 21100,
    WAIT_MS = 30000
};

static int bind_udp(const char *text, uint16_t port)
{
    struct kit_address ip;
    struct sockaddr_storage address;
    assert_true(kit_diag_parse_address(text, strlen(text), &ip));
    const socklen_t length = kit_address_to_socket(&ip, port, &ip, &address);
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, length), 0);
    assert_int_equal(setsockopt(fd, SOL_IP, IP_RECVTOS, &(int){1}, sizeof(int)), 0);
    return fd;
}

struct datagram {
    struct sockaddr_in from;
    ssize_t length;
    uint8_t tos, bytes[2048];
};

static bool receive(int fd, struct datagram *datagram)
{
    _Alignas(struct cmsghdr) char control[64] = "";
    struct iovec part = {datagram->bytes, sizeof datagram->bytes};
    struct msghdr message = {&datagram->from, sizeof datagram->from, &part, 1, control, sizeof control, 0};
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, WAIT_MS);
    datagram->length = recvmsg(fd, &message, MSG_DONTWAIT);
    datagram->tos = *CMSG_DATA((struct cmsghdr *)control);
    return datagram->length >= 0;
}

static void keeps_the_contract(void **state)
{
    (void)state;
    struct device a = open_device(0, own_loopback(1).text), b = open_device(1, own_loopback(2).text);
    check_diag_contract(&a, &b, SRC_PORT, PORT);
    close_device(&a);
    close_device(&b);
}

static void queries_and_unknown_devices(void **state)
{
    (void)state;
    struct device device = open_device(0, "lo");
    HcommNicDiagCounters counters;
    HcommNicDiagNeighbor neighbor;
    assert_string_equal(device.address.text, "127.0.0.1");
    assert_ok(diag->getCounters(device.ctx, &counters));
    assert_int_equal(counters.present & HCOMM_NIC_DIAG_CONGESTION_COUNTERS, 0);
    assert_true(counters.values[HCOMM_NIC_DIAG_RX_PACKETS] >= TEST_COUNT);
    assert_ok(diag->getNeighbor(device.ctx, 0, &neighbor));
    assert_string_equal(neighbor.chassis, "");
    close_device(&device);
    assert_refused(try_open_device(0, "no-such-port", &device), HCCL_E_NOT_FOUND, "ip link");
    assert_refused(try_open_device(4000, NULL, &device), HCCL_E_NOT_FOUND, "no device 4000");
}

static void a_flow_fails_alone(void **state)
{
    (void)state;
    struct device a = open_device(0, own_loopback(1).text), b = open_device(1, own_loopback(2).text);
    const int taken = bind_udp(a.address.text, SRC_PORT);
    const HcommNicDiagFlow flows[] = {flow_to(&b, SRC_PORT, PORT),
                                      flow_to(&b, SRC_PORT + 1, PORT),
                                      flow_to(&b, SRC_PORT + 1, PORT + 1),
                                      {{"::1"}, .srcPort = SRC_PORT + 1}};
    assert_ok(diag->startResponder(b.ctx, PORT));
    const struct outcome out = probe_flows(&a, flows, 4, 10000000);
    assert_int_equal(out.results[0].status, HCCL_E_UNAVAIL);
    assert_int_equal(out.results[1].received, TEST_COUNT);
    assert_int_equal(out.results[2].status, HCCL_E_TCP_CONNECT);
    assert_int_equal(out.results[3].status, HCCL_E_PARA);
    assert_refused(diag->startResponder(a.ctx, SRC_PORT), HCCL_E_UNAVAIL, "ss -uap");
    close(taken);
    close_device(&a);
    close_device(&b);
}

static void responder_never_sends_more_than_it_received(void **state)
{
    (void)state;
    struct device device = open_device(0, own_loopback(1).text);
    struct kit_address ip;
    struct sockaddr_storage to;
    assert_ok(diag->startResponder(device.ctx, PORT));
    assert_true(kit_diag_read_address(&device.address, &ip));
    const socklen_t to_length = kit_address_to_socket(&ip, PORT, &ip, &to);
    const int fd = bind_udp(own_loopback(2).text, 0);
    uint64_t random = 1;
    /* Datagrams keep their order, so an answer to one that deserves none would be read in another's place. */
    for (uint32_t index = 0; index < 300; index++) {
        uint8_t bytes[1600] = {0};
        const size_t lengths[] = {0, 23, 24, 25, 700, 1524, 1525}, length = lengths[test_random(&random) % 7];
        struct diag_packet packet = {test_random(&random) % 8, 0x68, .index = index};
        diag_packet_write(&packet, bytes);
        assert_int_equal(sendto(fd, bytes, length, 0, (struct sockaddr *)&to, to_length), length);
        if (length < 24 || length > 1524 || packet.kind % 2 == 0 || packet.kind > DIAG_PACKET_LOOKUP)
            continue;
        struct datagram reply;
        assert_true(receive(fd, &reply));
        assert_int_equal(reply.length, length);
        assert_true(diag_packet_read(reply.bytes, length, &packet) && packet.index == index);
        assert_int_equal(reply.tos, 0x68);
    }
    close(fd);
    close_device(&device);
}

struct stand_in {
    int fd, well_formed;
};

/* Drops packet 3, holds packet 5 and says so, and holds packet 7 without saying so. */
static void *answer_unevenly(void *argument)
{
    struct stand_in *peer = argument;
    struct datagram got;
    for (int i = 0; i < TEST_COUNT && receive(peer->fd, &got); i++) {
        const uint64_t start_ns = kit_now_ns();
        peer->well_formed += got.length == 24 + 12 && got.tos == 132 && ntohs(got.from.sin_port) == SRC_PORT;
        if (i == 5 || i == 7)
            kit_diag_sleep_until(start_ns + 100 * KIT_NS_PER_MS);
        if (i != 3 && diag_packet_answer(got.bytes, got.length, i == 5 ? 100 * KIT_NS_PER_MS : 0, 0))
            sendto(peer->fd, got.bytes, got.length, 0, (struct sockaddr *)&got.from, sizeof got.from);
    }
    return NULL;
}

static void probes_have_the_chosen_port_and_class_and_their_own_fates(void **state)
{
    (void)state;
    struct device device = open_device(0, own_loopback(1).text);
    const HcommNicDiagFlow flow = {own_loopback(2), SRC_PORT, PORT, .trafficClass = 132};
    struct stand_in peer = {bind_udp(flow.peer.text, PORT), 0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, answer_unevenly, &peer), 0);
    const struct outcome out = probe_flows(&device, &flow, 1, 2000000);
    pthread_join(thread, NULL);
    assert_int_equal(peer.well_formed, TEST_COUNT);
    assert_int_equal(out.results[0].received, TEST_COUNT - 1);
    assert_int_equal(out.samples[3].outcome, HCOMM_NIC_DIAG_LOST);
    assert_int_equal(out.samples[5].responderDelayNs, 100 * KIT_NS_PER_MS);
    assert_true(out.samples[7].rttNs >= 100 * KIT_NS_PER_MS);
    close(peer.fd);
    close_device(&device);
}

static void traces_reach_a_peer_without_a_responder(void **state)
{
    (void)state;
    struct device device = open_device(0, own_loopback(1).text);
    const HcommNicDiagFlow flow = {own_loopback(2), SRC_PORT, PORT, .trafficClass = 132};
    for (uint32_t direction = 0; direction < 2; direction++) {
        HcommNicDiagPath path;
        assert_ok(diag->trace(device.ctx, &flow, &(HcommNicDiagTraceParams){.direction = direction}, &path));
        assert_true(path.reached && path.hopCount == 1);
    }
    close_device(&device);
}

static void a_call_may_reach_every_limit(void **state)
{
    static HcommNicDiagFlow flows[256];
    static HcommNicDiagFlowResult results[256];
    static HcommNicDiagSample samples[10000];
    struct device a = open_device(0, own_loopback(1).text), b = open_device(1, own_loopback(2).text);
    HcommNicDiagPath path;
    (void)state;

    assert_ok(diag->startResponder(b.ctx, PORT));
    for (int f = 0; f < 256; f++)
        flows[f] = flow_to(&b, SRC_PORT + f % 8, PORT);
    assert_ok(diag->probe(a.ctx, &(HcommNicDiagProbeParams){1, 10000000, 10000000, 0, {0}}, flows, 256,
                          results, samples));
    assert_int_equal(results[255].status, HCCL_SUCCESS);
    assert_int_equal(results[0].received, 1);

    assert_ok(diag->probe(a.ctx, &(HcommNicDiagProbeParams){10000, 0, 1000, 1500, {0}}, flows, 1, results,
                          samples));
    assert_true(results[0].status == HCCL_SUCCESS && results[0].received + results[0].late > 0);
    assert_ok(
        diag->trace(a.ctx, flows, &(HcommNicDiagTraceParams){.maxHops = 16, .hopTimeoutMs = 10000}, &path));
    assert_true(path.reached);
    close_device(&a);
    close_device(&b);
}

static atomic_bool forks_done;

static void *ask_for_the_address(void *ctx)
{
    HcommNicDiagAddress address;
    while (!forks_done)
        diag->getAddress(ctx, &address);
    return NULL;
}

static void a_forked_child_finds_no_lock_held(void **state)
{
    struct device device = open_device(0, "lo");
    pthread_t thread;
    int status = 0;
    (void)state;

    assert_int_equal(pthread_create(&thread, NULL, ask_for_the_address, device.ctx), 0);
    for (int i = 0; i < 50 && status == 0; i++) {
        const pid_t child = child_fork();
        if (child == 0) {
            alarm(WAIT_MS / 1000);
            _exit(diag->getAddress(device.ctx, &device.address));
        }
        status = child_wait(child);
    }
    forks_done = true;
    pthread_join(thread, NULL);
    close_device(&device);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_the_contract),
        cmocka_unit_test(queries_and_unknown_devices),
        cmocka_unit_test(a_flow_fails_alone),
        cmocka_unit_test(responder_never_sends_more_than_it_received),
        cmocka_unit_test(probes_have_the_chosen_port_and_class_and_their_own_fates),
        cmocka_unit_test(traces_reach_a_peer_without_a_responder),
        cmocka_unit_test(a_call_may_reach_every_limit),
        cmocka_unit_test(a_forked_child_finds_no_lock_held),
    };
    load_plugin("socket");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
