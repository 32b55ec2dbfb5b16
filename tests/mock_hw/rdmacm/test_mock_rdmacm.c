/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel cannot judge of the mock librdmacm: faults, other processes, and its own descriptors. */
#include "child.h"
#include "mock_test.h"

#include <arpa/inet.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/resource.h>

enum {
    CONNECTIONS = 1000
};

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener;
static struct sockaddr_in address;

static struct rdma_cm_id *expect_event(struct rdma_event_channel *from, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    await_readable(from->fd);
    assert_int_equal(rdma_get_cm_event(from, &event), 0);
    struct rdma_cm_id *id = event->id;
    assert_int_equal(event->event, type);
    rdma_ack_cm_event(event);
    return id;
}

static struct rdma_cm_id *resolved(struct rdma_event_channel *events)
{
    struct rdma_cm_id *id;

    assert_int_equal(rdma_create_id(events, &id, NULL, RDMA_PS_TCP), 0);
    assert_int_equal(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1), 0);
    expect_event(events, RDMA_CM_EVENT_ADDR_RESOLVED);
    assert_int_equal(rdma_resolve_route(id, 1), 0);
    expect_event(events, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return id;
}

static int listen_at_the_wildcard(void **state)
{
    (void)state;
    channel = rdma_create_event_channel();
    assert_int_equal(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP), 0);
    assert_int_equal(rdma_listen(listener, 1), 0);
    address = (struct sockaddr_in){AF_INET, rdma_get_src_port(listener), {htonl(INADDR_LOOPBACK)}, {0}};
    return 0;
}

static int stop_listening(void **state)
{
    (void)state;
    rdma_destroy_event_channel(channel); /* first, as many programs do */
    return rdma_destroy_id(listener);
}

TEST(a_peer_that_is_killed_disconnects)
{
    const pid_t child = child_fork();

    if (child == 0) {
        struct rdma_event_channel *own = rdma_create_event_channel();
        struct rdma_cm_id *id = resolved(own);
        assert_int_equal(rdma_connect(id, NULL), 0);
        expect_event(own, RDMA_CM_EVENT_CONNECT_RESPONSE);
        assert_int_equal(rdma_establish(id), 0);
        pause();
    }
    struct rdma_cm_id *id = expect_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    assert_int_equal(rdma_accept(id, NULL), 0);
    expect_event(channel, RDMA_CM_EVENT_ESTABLISHED);
    assert_int_equal(child_stop(child, SIGKILL), -SIGKILL);
    expect_event(channel, RDMA_CM_EVENT_DISCONNECTED);
    assert_int_equal(rdma_destroy_id(id), 0);
}

TEST(ids_do_not_use_up_the_programs_descriptors)
{
    static struct rdma_cm_id *ids[2 * CONNECTIONS];
    struct rlimit before;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, before.rlim_max}), 0);
    for (int i = 0; i < CONNECTIONS; i++) {
        ids[2 * i] = resolved(channel);
        assert_int_equal(rdma_connect(ids[2 * i], NULL), 0);
        ids[2 * i + 1] = expect_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    }
    assert_int_equal(close(dup(channel->fd)), 0);
    for (int i = 0; i < 2 * CONNECTIONS; i++)
        assert_int_equal(rdma_destroy_id(ids[i]), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}

/* Last, since the port stays down. */
TEST(faults_strike_a_connection)
{
    struct rdma_cm_id *id = resolved(channel);
    struct ibv_port_attr port;

    assert_int_equal(hcomm_mock_inject("{\"kind\": \"call\", \"call\": \"rdma_connect\", \"nth\": 1}"), 0);
    assert_true(rdma_connect(id, NULL) == -1 && errno == ENOMEM);
    assert_int_equal(hcomm_mock_inject("{\"kind\": \"port_flap\", \"at_ms\": 0, \"down_ms\": 1000000}"), 0);
    AWAIT(ibv_query_port(id->verbs, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
    assert_int_equal(rdma_connect(id, NULL), 0);
    expect_event(channel, RDMA_CM_EVENT_UNREACHABLE);
    assert_int_equal(rdma_destroy_id(id), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_peer_that_is_killed_disconnects, listen_at_the_wildcard,
                                        stop_listening),
        cmocka_unit_test_setup_teardown(ids_do_not_use_up_the_programs_descriptors, listen_at_the_wildcard,
                                        stop_listening),
        cmocka_unit_test_setup_teardown(faults_strike_a_connection, listen_at_the_wildcard, stop_listening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
