/* SPDX-License-Identifier: Apache-2.0 */
/* Scenes of librdmacm, with both ends in this process, at the first device's address. */
#include "scenes.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

enum {
    RESOLVE_MS = 20000
};

static struct rdma_event_channel *active_events, *passive_events;
static struct rdma_cm_id *listener, *active, *passive;
static struct sockaddr_in address;
static const char greeting[256] = "hello";

static void saw_result(int result)
{
    saw_error(result == 0 ? 0 : errno);
}

static struct rdma_cm_event *fetch(struct rdma_event_channel *channel)
{
    struct rdma_cm_event *event;

    await_readable(channel->fd);
    assert_int_equal(rdma_get_cm_event(channel, &event), 0);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        passive = event->id;
    return event;
}

static void expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event = fetch(channel);

    assert_int_equal(event->event, type);
    rdma_ack_cm_event(event);
}

static void saw_event(struct rdma_event_channel *channel)
{
    struct rdma_cm_event *event = fetch(channel);
    const struct rdma_conn_param *given = &event->param.conn;
    const char *name = rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_");
    const char *data = given->private_data_len > 0 ? given->private_data : "";

    if (event->id->qp_type == IBV_QPT_UD)
        saw("%s %d, %u bytes '%.5s', Q_Key %#x", name, event->status, given->private_data_len, data,
            event->event == RDMA_CM_EVENT_ESTABLISHED ? event->param.ud.qkey : 0);
    else
        saw("%s %d, %u bytes '%.5s', answers %u, starts %u, retries %u and %u", name, event->status,
            given->private_data_len, data, given->responder_resources, given->initiator_depth,
            given->retry_count, given->rnr_retry_count);
    rdma_ack_cm_event(event);
}

static void saw_queue_pair(const struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    assert_int_equal(ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init), 0);
    saw("%s, access %#x, answers %u, starts %u, retries %u and %u, timeout %u, RNR timer %u, class %u",
        state_name(attr.qp_state), attr.qp_access_flags, attr.max_dest_rd_atomic, attr.max_rd_atomic,
        attr.retry_cnt, attr.rnr_retry, attr.timeout, attr.min_rnr_timer, attr.ah_attr.grh.traffic_class);
}

static void add_queue_pair(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {.cap = {DEPTH, DEPTH, 1, 1, 0}, .qp_type = id->qp_type};
    assert_int_equal(rdma_create_qp(id, NULL, &attr), 0);
}

static void destroy(struct rdma_cm_id **id)
{
    if (*id != NULL && (*id)->qp != NULL)
        rdma_destroy_qp(*id);
    assert_true(*id == NULL || rdma_destroy_id(*id) == 0);
    *id = NULL;
}

static void destroy_all(void)
{
    destroy(&active);
    destroy(&passive);
    destroy(&listener);
}

/* Leaves `active` ready to connect to `listener`, which is bound. */
static void prepare(enum rdma_port_space space, bool listens)
{
    destroy_all();
    address = (struct sockaddr_in){AF_INET, 0, {inet_addr("192.0.2.1")}, {0}};
    assert_int_equal(rdma_create_id(passive_events, &listener, &address, space), 0);
    assert_int_equal(rdma_bind_addr(listener, (struct sockaddr *)&address), 0);
    assert_true(!listens || rdma_listen(listener, 1) == 0);
    address.sin_port = rdma_get_src_port(listener);
    assert_int_equal(rdma_create_id(active_events, &active, NULL, space), 0);
    assert_int_equal(rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){96}, 1), 0);
    assert_int_equal(rdma_resolve_addr(active, NULL, (struct sockaddr *)&address, RESOLVE_MS), 0);
    expect_event(active_events, RDMA_CM_EVENT_ADDR_RESOLVED);
    assert_int_equal(rdma_resolve_route(active, RESOLVE_MS), 0);
    expect_event(active_events, RDMA_CM_EVENT_ROUTE_RESOLVED);
    add_queue_pair(active);
}

static void requested(enum rdma_port_space space)
{
    prepare(space, true);
    assert_int_equal(rdma_connect(active, &(struct rdma_conn_param){0}), 0);
    expect_event(passive_events, RDMA_CM_EVENT_CONNECT_REQUEST);
}

static int open_channels(void **state)
{
    (void)state;
    active_events = rdma_create_event_channel();
    passive_events = rdma_create_event_channel();
    return active_events == NULL || passive_events == NULL;
}

static int close_channels(void **state)
{
    (void)state;
    destroy_all();
    rdma_destroy_event_channel(active_events);
    rdma_destroy_event_channel(passive_events);
    return 0;
}

TEST(a_connection_from_start_to_end)
{
    prepare(RDMA_PS_TCP, true);
    scene("CM: a new queue pair");
    saw("%s", state_name(state_of(active->qp)));
    assert_int_equal(rdma_connect(active, &(struct rdma_conn_param){greeting, 56, 8, 4, 0, 5, 3, 0, 0}), 0);
    scene("CM: the request");
    saw_event(passive_events);
    scene("CM: the new id");
    saw("context %d, own port %d, peer's port %d, paths %d", passive->context == &address,
        rdma_get_src_port(passive) == address.sin_port,
        rdma_get_dst_port(passive) == rdma_get_src_port(active), passive->route.num_paths);
    add_queue_pair(passive);
    assert_int_equal(rdma_accept(passive, &(struct rdma_conn_param){greeting, 196, 2, 1, 0, 1, 6, 0, 0}), 0);
    scene("CM: the reply");
    saw_event(active_events);
    scene("CM: established at the passive end");
    saw_event(passive_events);
    scene("CM: the active queue pair");
    saw_queue_pair(active);
    scene("CM: the passive queue pair");
    saw_queue_pair(passive);
    assert_int_equal(rdma_disconnect(active), 0);
    scene("CM: the peer disconnects");
    saw_event(passive_events);
    scene("CM: the queue pairs then");
    saw("%s and %s", state_name(state_of(active->qp)), state_name(state_of(passive->qp)));
    scene("CM: disconnect in answer");
    saw_result(rdma_disconnect(passive));
    scene("CM: the answer arrives");
    saw_event(active_events);
    scene("CM: disconnect again");
    saw_result(rdma_disconnect(active));
    scene("CM: the last event");
    saw_event(active_events);
}

TEST(connections_that_fail)
{
    prepare(RDMA_PS_TCP, false);
    assert_int_equal(rdma_connect(active, NULL), 0);
    scene("CM: nobody listens");
    saw_event(active_events);
    scene("CM: the queue pair after a rejection");
    saw("%s", state_name(state_of(active->qp)));
    requested(RDMA_PS_TCP);
    scene("CM: reject with too much data");
    saw_result(rdma_reject(passive, greeting, 149));
    requested(RDMA_PS_TCP);
    assert_int_equal(rdma_reject(passive, greeting, 148), 0);
    scene("CM: rejected");
    saw_event(active_events);
    requested(RDMA_PS_TCP);
    destroy(&passive);
    scene("CM: the new id is destroyed");
    saw_event(active_events);
    requested(RDMA_PS_TCP);
    add_queue_pair(passive);
    assert_int_equal(rdma_accept(passive, NULL), 0);
    expect_event(active_events, RDMA_CM_EVENT_ESTABLISHED);
    expect_event(passive_events, RDMA_CM_EVENT_ESTABLISHED);
    destroy(&active);
    scene("CM: a connected peer is destroyed");
    saw_event(passive_events);
}

TEST(calls_that_are_refused)
{
    struct rdma_cm_event *event;

    prepare(RDMA_PS_TCP, true);
    assert_int_equal(fcntl(active_events->fd, F_SETFL, O_NONBLOCK), 0);
    scene("CM: no event, without blocking");
    saw_result(rdma_get_cm_event(active_events, &event));
    scene("CM: disconnect before connecting");
    saw_result(rdma_disconnect(active));
    prepare(RDMA_PS_TCP, true);
    scene("CM: connect with too much data");
    saw_result(rdma_connect(active, &(struct rdma_conn_param){greeting, .private_data_len = 57}));
    scene("CM: connect with too many reads");
    saw_result(rdma_connect(active, &(struct rdma_conn_param){.initiator_depth = 200}));
    assert_int_equal(rdma_create_id(passive_events, &passive, NULL, RDMA_PS_TCP), 0);
    scene("CM: bind a port that is taken");
    saw_result(rdma_bind_addr(passive, (struct sockaddr *)&address));
    address.sin_addr.s_addr = INADDR_ANY;
    scene("CM: bind it at the wildcard");
    saw_result(rdma_bind_addr(passive, (struct sockaddr *)&address));
    address.sin_addr.s_addr = inet_addr("192.0.2.99");
    scene("CM: bind an address that no device has");
    saw_result(rdma_bind_addr(passive, (struct sockaddr *)&address));
}

TEST(looking_up_a_datagram_service)
{
    prepare(RDMA_PS_UDP, true);
    scene("CM: a new UD queue pair");
    saw("%s", state_name(state_of(active->qp)));
    assert_int_equal(rdma_connect(active, &(struct rdma_conn_param){greeting, .private_data_len = 180}), 0);
    scene("CM: a UD request");
    saw_event(passive_events);
    add_queue_pair(passive);
    assert_int_equal(rdma_accept(passive, &(struct rdma_conn_param){greeting, .private_data_len = 136}), 0);
    scene("CM: a UD reply");
    saw_event(active_events);
    requested(RDMA_PS_UDP);
    assert_int_equal(rdma_reject(passive, greeting, 136), 0);
    scene("CM: a UD rejection");
    saw_event(active_events);
}

int play_connection_scenes(void)
{
#define CM_SCENES(name) cmocka_unit_test_setup_teardown(name, open_channels, close_channels)
    const struct CMUnitTest scenes[] = {
        CM_SCENES(a_connection_from_start_to_end),
        CM_SCENES(connections_that_fail),
        CM_SCENES(calls_that_are_refused),
        CM_SCENES(looking_up_a_datagram_service),
    };
    return cmocka_run_group_tests(scenes, NULL, NULL);
}
