/* The mock liburma, between two ends `a` and `b` on different EIDs of a device. */
#include "mock_peers.h"

#include <errno.h>
#include <urma_api.h>

enum {
    BYTES = 256 * 1024,
    DEPTH = 8,
    TOKEN = 0x5151,
    READ_WRITE = URMA_ACCESS_READ | URMA_ACCESS_WRITE,
};

#define TWO_EIDS "'name': 'udma0', 'kind': 'urma', 'addresses': ['10.0.0.1', '10.0.0.2']"
#define PLAIN "'devices': [{" TWO_EIDS "}]"

static struct end {
    urma_context_t *context;
    urma_jfc_t *jfc;
    urma_jfr_t *jfr;
    urma_jetty_t *jetty;
    urma_jetty_cfg_t cfg;
    urma_target_seg_t *own, *peer;
    urma_target_jetty_t *target;
    urma_active_tp_cfg_t path;
    uint8_t *memory;
} a, b;

static urma_sge_t local, remote;
static urma_transport_mode_t mode;
static urma_tp_type_t type;

static urma_target_seg_t *new_segment(const struct end *end, const uint8_t *start, uint64_t length,
                                      uint32_t access)
{
    return urma_register_seg(
        end->context,
        &(urma_seg_cfg_t){.va = (uintptr_t)start,
                          .len = length,
                          .token_value = {TOKEN},
                          .flag.bs = {.token_policy = URMA_TOKEN_PLAIN_TEXT, .access = access}});
}

static void open_end(struct end *end, urma_device_t *device, uint32_t eid_index)
{
    urma_device_attr_t attr;

    *end = (struct end){.context = urma_create_context(device, eid_index)};
    assert_non_null(end->context);
    assert_int_equal(urma_query_device(device, &attr), 0);
    end->jfc = urma_create_jfc(end->context, &(urma_jfc_cfg_t){.depth = 4 * DEPTH});
    end->jfr = urma_create_jfr(end->context, &(urma_jfr_cfg_t){.depth = DEPTH,
                                                               .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT,
                                                               .trans_mode = mode,
                                                               .max_sge = 1,
                                                               .min_rnr_timer = 12,
                                                               .jfc = end->jfc,
                                                               .token_value = {TOKEN}});
    end->cfg = (urma_jetty_cfg_t){.flag.bs.share_jfr = 1,
                                  .shared.jfr = end->jfr,
                                  .jfs_cfg = {.depth = DEPTH,
                                              .flag.bs.error_suspend = 1,
                                              .trans_mode = mode,
                                              .max_sge = 1,
                                              .max_rsge = 1,
                                              .max_inline_data = 208,
                                              .rnr_retry = 2,
                                              .jfc = end->jfc}};
    while (attr.dev_cap.priority_info[end->cfg.jfs_cfg.priority].tp_type.value != 1U << type)
        end->cfg.jfs_cfg.priority++;
    end->jetty = urma_create_jetty(end->context, &end->cfg);
    assert_non_null(end->jetty);
    end->memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end->own = new_segment(end, end->memory, BYTES, READ_WRITE | URMA_ACCESS_ATOMIC);
    assert_non_null(end->own);
}

static void find_path(struct end *end, const struct end *peer)
{
    urma_get_tp_cfg_t cfg = {{.bs = {.rtp = type == URMA_RTP, .ctp = type == URMA_CTP}},
                             mode,
                             end->jetty->jetty_id.eid,
                             peer->jetty->jetty_id.eid};
    urma_tp_info_t info;

    assert_int_equal(urma_get_tp_list(end->context, &cfg, &(uint32_t){1}, &info), 0);
    end->path.tp_handle = info.tp_handle;
    end->path.tp_attr.tx_psn = end->jetty->jetty_id.id;
}

static void import_jetty(struct end *end, const struct end *peer, uint32_t token)
{
    urma_rjetty_t rjetty = {
        peer->jetty->jetty_id, mode, 0, URMA_JETTY, {.bs.token_policy = URMA_TOKEN_PLAIN_TEXT}, type};

    if (end->target != NULL)
        assert_int_equal(urma_unimport_jetty(end->target), 0);
    end->path.peer_tp_handle = peer->path.tp_handle;
    end->path.tp_attr.rx_psn = peer->path.tp_attr.tx_psn;
    end->target = urma_import_jetty_ex(end->context, &rjetty, &(urma_token_t){token}, &end->path);
}

static void import_segment(struct end *end, urma_target_seg_t *segment, uint32_t token)
{
    if (end->peer != NULL)
        assert_int_equal(urma_unimport_seg(end->peer), 0);
    end->peer =
        urma_import_seg(end->context, &segment->seg, &(urma_token_t){token}, 0, (urma_import_seg_flag_t){0});
}

static void close_end(struct end *end)
{
    assert_int_equal(urma_unimport_seg(end->peer), 0);
    assert_int_equal(urma_unimport_jetty(end->target), 0);
    assert_int_equal(urma_delete_jetty(end->jetty), 0);
    assert_int_equal(urma_delete_jfr(end->jfr), 0);
    assert_int_equal(urma_delete_jfc(end->jfc), 0);
    assert_int_equal(urma_unregister_seg(end->own), 0);
    assert_int_equal(urma_delete_context(end->context), 0);
    munmap(end->memory, BYTES);
}

static int stop(void **state)
{
    (void)state;
    close_end(&a);
    close_end(&b);
    assert_int_equal(urma_uninit(), 0);
    assert_int_equal(hcomm_mock_live_objects(), 0);
    return 0;
}

static void start_as(const char *fabric, urma_transport_mode_t new_mode, urma_tp_type_t new_type)
{
    urma_device_t **devices;
    urma_eid_info_t *eids;
    uint32_t count;

    mode = new_mode;
    type = new_type;
    use_fabric(fabric);
    assert_int_equal(urma_init(&(urma_init_attr_t){0}), 0);
    devices = urma_get_device_list(&(int){0});
    assert_non_null(devices);
    eids = urma_get_eid_list(devices[0], &count);
    assert_int_equal(count, 2);
    open_end(&a, devices[0], eids[0].eid_index);
    open_end(&b, devices[0], eids[1].eid_index);
    urma_free_eid_list(eids);
    urma_free_device_list(devices);
    find_path(&a, &b);
    find_path(&b, &a);
    import_jetty(&a, &b, TOKEN);
    import_jetty(&b, &a, TOKEN);
    import_segment(&a, b.own, TOKEN);
    import_segment(&b, a.own, TOKEN);
    fill(a.memory, BYTES, 1);
}

static void start(const char *fabric)
{
    start_as(fabric, URMA_TM_RM, URMA_RTP);
}

/* A signalled request between the starts of a's memory and b's. */
static urma_jfs_wr_t request(urma_opcode_t opcode, uint32_t length)
{
    urma_jfs_wr_t wr = {.opcode = opcode, .flag.bs.complete_enable = 1, .tjetty = a.target};

    local = (urma_sge_t){.addr = (uintptr_t)a.memory, .len = length, .tseg = a.own};
    remote = (urma_sge_t){.addr = (uintptr_t)b.memory, .len = length, .tseg = a.peer};
    if (opcode == URMA_OPC_FADD)
        wr.faa = (urma_faa_wr_t){&remote, &local, 5};
    else if (opcode == URMA_OPC_SEND)
        wr.send.src = (urma_sg_t){&local, 1};
    else
        wr.rw = opcode == URMA_OPC_READ ? (urma_rw_wr_t){.src = {&remote, 1}, .dst = {&local, 1}}
                                        : (urma_rw_wr_t){.src = {&local, 1}, .dst = {&remote, 1}};
    return wr;
}

static int post(urma_jfs_wr_t wr)
{
    urma_jfs_wr_t *bad;
    return urma_post_jetty_send_wr(a.jetty, &wr, &bad);
}

static void post_receive(void)
{
    urma_sge_t sge = {.addr = (uintptr_t)b.memory, .len = BYTES, .tseg = b.own};
    urma_jfr_wr_t *bad;
    assert_int_equal(
        urma_post_jetty_recv_wr(b.jetty, &(urma_jfr_wr_t){.src = {&sge, 1}, .user_ctx = 3}, &bad), 0);
}

static urma_cr_t next(const struct end *end)
{
    urma_cr_t record;
    AWAIT(urma_poll_jfc(end->jfc, 1, &record) == 1);
    return record;
}

static urma_cr_status_t run(urma_jfs_wr_t wr)
{
    assert_int_equal(post(wr), 0);
    return next(&a).status;
}

static int move_to(urma_jetty_state_t state)
{
    return urma_modify_jetty(a.jetty, &(urma_jetty_attr_t){.mask = JETTY_STATE, .state = state});
}

static void expect_error(urma_jfs_wr_t wr, urma_cr_status_t status)
{
    assert_int_equal(run(wr), status);
    assert_int_equal(move_to(URMA_JETTY_STATE_ERROR), 0);
    assert_int_equal(move_to(URMA_JETTY_STATE_RESET), 0);
    assert_int_equal(move_to(URMA_JETTY_STATE_READY), 0);
}

TEST(unavailable_is_clean)
{
    int count = 1;

    use_fabric("'devices': [], 'faults': [{'kind': 'call', 'call': 'urma_init', 'nth': 1}]");
    assert_int_equal(urma_init(NULL), URMA_FAIL);
    assert_int_equal(urma_init(NULL), 0);
    assert_int_equal(urma_init(NULL), URMA_EEXIST);
    assert_null(urma_get_device_list(&count));
    assert_true(count == 0 && errno == ENODEV);
    assert_int_equal(urma_uninit(), 0);
}

TEST(bytes_move_on_both_path_types)
{
    for (urma_tp_type_t each = URMA_RTP; each <= URMA_CTP; each++) {
        const uint32_t most = each == URMA_RTP ? 65536 : 4096;
        urma_jfs_wr_t wr;
        urma_cr_t record;

        start_as(PLAIN, URMA_TM_RM, each);
        post_receive();
        wr = request(URMA_OPC_WRITE_IMM, BYTES - 1);
        wr.rw.notify_data = UINT64_MAX - 1;
        assert_int_equal(run(wr), URMA_CR_SUCCESS);
        record = next(&b);
        assert_true(record.flag.bs.s_r && record.opcode == URMA_CR_OPC_WRITE_WITH_IMM &&
                    record.user_ctx == 3);
        assert_true(record.imm_data == UINT64_MAX - 1 && record.remote_id.id == a.jetty->jetty_id.id);
        assert_true(memcmp(a.memory, b.memory, BYTES - 1) == 0 && b.memory[BYTES - 1] == 0);
        fill(b.memory, BYTES, 2);
        assert_int_equal(run(request(URMA_OPC_READ, BYTES)), URMA_CR_SUCCESS);
        assert_true(memcmp(a.memory, b.memory, BYTES) == 0);
        post_receive();
        fill(a.memory, BYTES, 3);
        assert_int_equal(run(request(URMA_OPC_SEND, most)), URMA_CR_SUCCESS);
        assert_int_equal(next(&b).completion_len, most);
        assert_memory_equal(a.memory, b.memory, most);
        expect_error(request(URMA_OPC_SEND, most + 1), URMA_CR_LOC_LEN_ERR);
        stop(state);
    }
}

/* How often the first of two writes to one byte lands last. */
static int overtaken(urma_place_order_t first_order, urma_place_order_t second_order)
{
    int count = 0;

    for (int i = 0; i < 60; i++) {
        urma_jfs_wr_t first = request(URMA_OPC_WRITE, 1), second = first;
        urma_sge_t other = local;

        other.addr++;
        a.memory[0] = 1;
        a.memory[1] = 0;
        second.rw.src.sge = &other;
        second.flag.bs.place_order = second_order;
        first.flag = (urma_jfs_wr_flag_t){.bs.place_order = first_order};
        first.next = &second;
        assert_int_equal(run(first), URMA_CR_SUCCESS);
        count += b.memory[0];
    }
    return count;
}

TEST(only_the_order_asked_for_is_kept)
{
    start(PLAIN);
    assert_true(overtaken(URMA_RELAX_ORDER, URMA_RELAX_ORDER) > 0);
    assert_true(overtaken(URMA_NO_ORDER, URMA_STRONG_ORDER) > 0);
    assert_int_equal(overtaken(URMA_RELAX_ORDER, URMA_STRONG_ORDER), 0);
}

TEST(access_faults_show_in_the_record)
{
    urma_target_seg_t *read_only;
    urma_jfs_wr_t wr;

    start(PLAIN);
    expect_error(request(URMA_OPC_WRITE, BYTES + 1), URMA_CR_LOC_ACCESS_ERR);
    wr = request(URMA_OPC_WRITE, BYTES);
    remote.addr++;
    expect_error(wr, URMA_CR_REM_ACCESS_ABORT_ERR);
    expect_error(request(URMA_OPC_SEND, 8), URMA_CR_RNR_RETRY_CNT_EXC_ERR);
    expect_error(request(URMA_OPC_FADD, 8), URMA_CR_UNSUPPORTED_OPCODE_ERR);
    import_jetty(&a, &b, TOKEN + 1);
    expect_error(request(URMA_OPC_WRITE_IMM, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    import_segment(&a, b.own, TOKEN + 1);
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    read_only = new_segment(&b, b.memory, BYTES, URMA_ACCESS_READ);
    import_segment(&a, read_only, TOKEN);
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    assert_int_equal(run(request(URMA_OPC_READ, 8)), URMA_CR_SUCCESS);
    assert_int_equal(urma_unregister_seg(read_only), 0);
    expect_error(request(URMA_OPC_READ, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    assert_true(((uint64_t *)b.memory)[0] == 0 && ((uint64_t *)b.memory)[1] == 0);
}

TEST(an_import_must_be_described_rightly)
{
    urma_target_seg_t wrong;
    urma_jfs_wr_t wr;

    start(PLAIN);
    wr = request(URMA_OPC_WRITE, 8);
    remote.len--;
    assert_int_equal(post(wr), EINVAL);
    for (int field = 0; field < 3; field++) {
        wrong = *b.own;
        wrong.seg.ubva.eid.raw[15] += field == 0;
        wrong.seg.ubva.va += field == 1;
        wrong.seg.len = field == 2 ? 7 : BYTES;
        import_segment(&a, &wrong, TOKEN);
        expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    }
    assert_int_equal(urma_unimport_seg(a.peer), 0);
    a.peer = urma_import_seg(a.context, &b.own->seg, &(urma_token_t){TOKEN}, 0,
                             (urma_import_seg_flag_t){.bs.access = URMA_ACCESS_READ});
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_REM_ACCESS_ABORT_ERR);
    assert_int_equal(run(request(URMA_OPC_READ, 8)), URMA_CR_SUCCESS);
    b.jetty->jetty_id.uasid++;
    import_jetty(&a, &b, TOKEN);
    assert_null(a.target);
    b.jetty->jetty_id.uasid--;
    import_jetty(&a, &b, TOKEN);
}

TEST(a_null_argument_is_refused_and_not_followed)
{
    urma_jfs_wr_t wr;

    start(PLAIN);
    const size_t before = hcomm_mock_refusals();
    assert_null(urma_get_device_list(NULL));
    assert_null(urma_get_eid_list(a.context->dev, NULL));
    assert_null(urma_create_jfc(a.context, NULL));
    assert_null(urma_register_seg(a.context, NULL));
    assert_int_equal(urma_query_device(a.context->dev, NULL), URMA_EINVAL);
    assert_int_equal(urma_modify_jetty(a.jetty, NULL), URMA_EINVAL);
    assert_int_equal(urma_get_async_event(a.context, NULL), URMA_EINVAL);
    urma_ack_async_event(NULL);
    assert_true(urma_poll_jfc(a.jfc, 1, NULL) < 0);
    assert_true(urma_flush_jetty(a.jetty, 1, NULL) < 0);
    for (int side = 0; side < 2; side++) {
        wr = request(URMA_OPC_WRITE, 8);
        *(side == 0 ? &wr.rw.src.sge : &wr.rw.dst.sge) = NULL;
        assert_int_equal(post(wr), URMA_EINVAL);
        wr = request(URMA_OPC_FADD, 8);
        *(side == 0 ? &wr.faa.src : &wr.faa.dst) = NULL;
        assert_int_equal(post(wr), URMA_EINVAL);
    }
    assert_int_equal(hcomm_mock_refusals() - before, 14);
}

TEST(atomics_work_where_the_device_has_them)
{
    urma_jfs_wr_t wr;

    start("'devices': [{" TWO_EIDS ", 'atomics': true}]");
    assert_int_equal(run(request(URMA_OPC_FADD, 4)), URMA_CR_SUCCESS);
    assert_int_equal(run(request(URMA_OPC_FADD, 8)), URMA_CR_SUCCESS);
    assert_true(*(uint64_t *)a.memory == 5 && *(uint64_t *)b.memory == 10);
    assert_int_equal(post(request(URMA_OPC_FADD, 2)), URMA_EINVAL);
    wr = request(URMA_OPC_FADD, 8);
    remote.addr += 4;
    assert_int_equal(post(wr), URMA_EINVAL);
}

TEST(bad_requests_are_refused)
{
    urma_jfs_wr_t wr;

    start(PLAIN);
    assert_int_equal(post(request(URMA_OPC_WRITE, 0)), URMA_EINVAL);
    assert_int_equal(post(request((urma_opcode_t)33, 8)), URMA_EINVAL);
    wr = request(URMA_OPC_WRITE, 8);
    wr.tjetty = b.target;
    assert_int_equal(post(wr), URMA_EINVAL);
    wr = request(URMA_OPC_WRITE, 8);
    remote.tseg = a.own;
    assert_int_equal(post(wr), URMA_EINVAL);
    wr = request(URMA_OPC_WRITE, 8);
    wr.rw.dst.num_sge = 2;
    assert_int_equal(post(wr), URMA_EINVAL);
    wr = request(URMA_OPC_WRITE_IMM, 193);
    wr.flag.bs.inline_flag = 1;
    assert_int_equal(post(wr), URMA_EINVAL);
    wr.opcode = URMA_OPC_WRITE;
    local.tseg = NULL;
    for (int i = 0; i <= DEPTH; i++)
        assert_int_equal(post(wr), i < DEPTH ? 0 : URMA_ENOMEM);
    assert_int_equal(next(&a).status, URMA_CR_SUCCESS);
    assert_int_equal(post(wr), 0);
}

static void replace_jetty(void)
{
    assert_int_equal(urma_delete_jetty(a.jetty), 0);
    a.jetty = urma_create_jetty(a.context, &a.cfg);
}

TEST(bad_set_up_is_refused)
{
    urma_jfs_wr_t wr;

    start(PLAIN);
    assert_null(urma_create_context(a.context->dev, 0));
    assert_null(urma_create_jfc(a.context, &(urma_jfc_cfg_t){.depth = 65537}));
    assert_null(new_segment(&a, a.memory + 8, 8, READ_WRITE));
    assert_null(new_segment(&a, a.memory, 8, URMA_ACCESS_WRITE));
    assert_null(urma_import_seg(a.context, &b.own->seg, NULL, 0, (urma_import_seg_flag_t){0}));
    assert_int_equal(urma_delete_jfr(a.jfr), URMA_EAGAIN);
    assert_int_equal(urma_delete_jfc(a.jfc), URMA_EAGAIN);
    assert_int_equal(urma_delete_context(a.context), URMA_EAGAIN);
    assert_int_equal(urma_uninit(), URMA_FAIL);
    assert_int_equal(urma_bind_jetty(a.jetty, a.target), URMA_ENOPERM);
    assert_int_equal(move_to(URMA_JETTY_STATE_RESET), URMA_EINVAL);
    a.cfg.flag.bs.share_jfr = 0;
    assert_null(urma_create_jetty(a.context, &a.cfg));
    a.cfg.flag.bs.share_jfr = 1;
    a.cfg.jfs_cfg.flag.bs.error_suspend = 0;
    replace_jetty();
    wr = request(URMA_OPC_WRITE, 8);
    assert_int_equal(run(wr), URMA_CR_SUCCESS);
    wr.flag.bs.fence = 1;
    assert_int_equal(post(wr), URMA_EINVAL);
    a.cfg.jfs_cfg.priority = 0;
    replace_jetty();
    assert_int_equal(post(request(URMA_OPC_WRITE, 8)), URMA_EINVAL);
}

TEST(paths_must_be_issued_and_mirrored)
{
    start(PLAIN);
    find_path(&a, &a);
    import_jetty(&a, &b, TOKEN);
    assert_null(a.target);
    find_path(&a, &b);
    import_jetty(&a, &b, TOKEN);
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_ACK_TIMEOUT_ERR);
    import_jetty(&b, &a, TOKEN);
    assert_int_equal(run(request(URMA_OPC_WRITE, 8)), URMA_CR_SUCCESS);
    a.path.tp_attr.tx_psn++;
    import_jetty(&a, &b, TOKEN);
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_ACK_TIMEOUT_ERR);
}

TEST(an_error_halts_the_jetty_until_it_is_flushed)
{
    urma_cr_t records[DEPTH];
    urma_jfs_wr_t wr;

    start("'devices': [{" TWO_EIDS
          "}], 'faults': [{'kind': 'completion', 'nth': 1, 'status': 'remote_poison'}]");
    assert_int_equal(run(request(URMA_OPC_WRITE, 8)), URMA_CR_REM_DATA_POISON);
    wr = request(URMA_OPC_WRITE, 8);
    wr.user_ctx = 11;
    assert_int_equal(post(wr), 0);
    assert_int_equal(move_to(URMA_JETTY_STATE_ERROR), 0);
    assert_int_equal(urma_flush_jetty(a.jetty, DEPTH, records), 0);
    records[0] = next(&a);
    assert_true(records[0].status == URMA_CR_WR_FLUSH_ERR_DONE &&
                records[0].local_id == a.jetty->jetty_id.id);
    assert_true(urma_flush_jetty(a.jetty, DEPTH + 1, records) < 0);
    assert_int_equal(urma_flush_jetty(a.jetty, DEPTH, records), 1);
    assert_true(records[0].status == URMA_CR_WR_UNHANDLED && records[0].user_ctx == 11);
    assert_int_equal(*(uint64_t *)b.memory, 0);
}

TEST(a_read_lands_in_a_segment_that_was_unregistered_under_it)
{
    start("'devices': [{" TWO_EIDS ", 'latency_us': 100000}]");
    const size_t misuses = hcomm_mock_misuses();
    urma_seg_cfg_t cfg = {.va = (uintptr_t)a.memory, .len = 8, .flag.bs.access = URMA_ACCESS_LOCAL_ONLY};
    urma_target_seg_t *doomed = urma_register_seg(a.context, &cfg);
    urma_jfs_wr_t wr = request(URMA_OPC_READ, 8);

    memset(b.memory, 7, 8);
    wr.rw.dst.sge->tseg = doomed;
    assert_int_equal(post(wr), 0);
    assert_int_equal(urma_unregister_seg(doomed), URMA_SUCCESS);
    assert_int_equal(next(&a).status, URMA_CR_SUCCESS);
    assert_memory_equal(a.memory, b.memory, 8);
    assert_int_equal(hcomm_mock_misuses(), misuses + 1);
}

TEST(the_failure_of_an_entity_comes_from_a_call_that_fails)
{
    urma_async_event_t event = {0};

    start("'devices': [{" TWO_EIDS "}], 'faults': [{'kind': 'device_fatal', 'nth': 1}]");
    assert_int_equal(post(request(URMA_OPC_WRITE, 8)), 0);
    errno = EDOM;
    assert_int_equal(urma_get_async_event(a.context, &event), URMA_FAIL);
    assert_true(errno == EDOM && event.event_type == URMA_EVENT_ELR_ERR);
}

TEST(a_jfce_tells_of_a_completion)
{
    urma_jetty_attr_t error = {.mask = JETTY_STATE, .state = URMA_JETTY_STATE_ERROR};
    urma_jfc_t *told = NULL;

    start(PLAIN);
    assert_ptr_equal(urma_get_device_by_name(a.context->dev->name), a.context->dev);
    assert_null(urma_get_device_by_name((char[]){"none"}));
    urma_jfce_t *jfce = urma_create_jfce(a.context);
    urma_jfc_t *jfc = urma_create_jfc(a.context, &(urma_jfc_cfg_t){.depth = 4, .jfce = jfce});
    urma_jetty_t *jetty = urma_create_jetty(
        a.context, &(urma_jetty_cfg_t){.flag.bs.share_jfr = 1,
                                       .jfs_cfg = {.depth = 1, .trans_mode = URMA_TM_RM, .jfc = jfc},
                                       .shared.jfr = a.jfr});
    assert_non_null(jetty);
    assert_int_equal(urma_rearm_jfc(jfc, false), 0);
    assert_int_equal(urma_wait_jfc(jfce, 1, 2, &told), 0);
    assert_int_equal(urma_modify_jetty(jetty, &error), 0);
    assert_int_equal(urma_wait_jfc(jfce, 1, -1, &told), 1);
    assert_ptr_equal(told, jfc);
    urma_ack_jfc(&told, (uint32_t[]){1}, 1);
    assert_int_equal(urma_delete_jfce(jfce), URMA_FAIL);
    assert_int_equal(urma_delete_jetty(jetty), 0);
    assert_int_equal(urma_delete_jfc(jfc), 0);
    assert_int_equal(urma_delete_jfce(jfce), 0);
}

TEST(connected_jetties_are_bound)
{
    urma_jfs_wr_t wr;

    start_as(PLAIN, URMA_TM_RC, URMA_RTP);
    wr = request(URMA_OPC_WRITE, 8);
    assert_int_equal(post(wr), URMA_EINVAL);
    assert_int_equal(urma_bind_jetty_ex(a.jetty, a.target, &a.path), 0);
    assert_int_equal(urma_bind_jetty(b.jetty, b.target), 0);
    wr.tjetty = NULL;
    assert_int_equal(run(wr), URMA_CR_SUCCESS);
    assert_int_equal(urma_delete_jetty(a.jetty), URMA_ENOPERM);
    assert_int_equal(urma_unimport_jetty(a.target), URMA_FAIL);
    assert_int_equal(urma_unbind_jetty(a.jetty) | urma_unbind_jetty(b.jetty), 0);
}

TEST(a_port_flap_is_announced)
{
    urma_async_event_t event;

    start("'devices': [{" TWO_EIDS "}], 'faults': [{'kind': 'port_flap', 'nth': 1, 'down_ms': 1000000}]");
    expect_error(request(URMA_OPC_WRITE, 8), URMA_CR_ACK_TIMEOUT_ERR);
    await_readable(a.context->async_fd);
    assert_int_equal(urma_get_async_event(a.context, &event), 0);
    assert_int_equal(event.event_type, URMA_EVENT_PORT_DOWN);
    urma_ack_async_event(&event);
}

/* On CTP, which needs no mirrored path. With a number to take, it waits until it has that one. */
static void offer_a_jetty(int fd)
{
    const uint32_t number = hear(fd);

    if (number != 0)
        aim_for_process_of(number);
    start_as(PLAIN, URMA_TM_RM, URMA_CTP);
    AWAIT(number == 0 || b.jetty->jetty_id.uasid == number >> QUEUE_BITS ||
          (stop(NULL), start_as(PLAIN, URMA_TM_RM, URMA_CTP), false));
    for (int tries = 0; number != 0 && b.jetty->jetty_id.id != number; tries++) {
        assert_true(tries <= 1 << QUEUE_BITS && urma_delete_jetty(b.jetty) == 0);
        b.jetty = urma_create_jetty(b.context, &b.cfg);
    }
    post_receive();
    tell(fd, b.jetty->jetty_id.id);
    assert_int_equal(next(&b).completion_len, 9);
    hear(fd);
}

static void import_number(uint32_t number)
{
    urma_jetty_t jetty = {.jetty_id = {b.jetty->jetty_id.eid, number >> QUEUE_BITS, number}};
    import_jetty(&a, &(struct end){.jetty = &jetty}, TOKEN);
}

TEST(an_import_never_reaches_a_later_process)
{
    for (int has_sent = 0; has_sent < 2; has_sent++) {
        const struct peer first = start_peer(offer_a_jetty);
        const struct peer later = start_peer(offer_a_jetty);

        start_as(PLAIN, URMA_TM_RM, URMA_CTP);
        tell(first.fd, 0);
        const uint32_t number = hear(first.fd);
        import_number(number);
        assert_true(!has_sent || run(request(URMA_OPC_SEND, 9)) == URMA_CR_SUCCESS);
        kill(first.pid, SIGKILL);
        await_peer(first);
        tell(later.fd, number);
        assert_int_equal(hear(later.fd), number);
        expect_error(request(URMA_OPC_SEND, 8), URMA_CR_ACK_TIMEOUT_ERR);
        import_number(number);
        assert_int_equal(run(request(URMA_OPC_SEND, 9)), URMA_CR_SUCCESS);
        tell(later.fd, 0);
        assert_int_equal(await_peer(later), 0);
        stop(NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unavailable_is_clean),
        cmocka_unit_test(bytes_move_on_both_path_types),
        cmocka_unit_test_teardown(only_the_order_asked_for_is_kept, stop),
        cmocka_unit_test_teardown(access_faults_show_in_the_record, stop),
        cmocka_unit_test_teardown(an_import_must_be_described_rightly, stop),
        cmocka_unit_test_teardown(a_null_argument_is_refused_and_not_followed, stop),
        cmocka_unit_test_teardown(atomics_work_where_the_device_has_them, stop),
        cmocka_unit_test_teardown(bad_requests_are_refused, stop),
        cmocka_unit_test_teardown(bad_set_up_is_refused, stop),
        cmocka_unit_test_teardown(paths_must_be_issued_and_mirrored, stop),
        cmocka_unit_test_teardown(an_error_halts_the_jetty_until_it_is_flushed, stop),
        cmocka_unit_test_teardown(a_read_lands_in_a_segment_that_was_unregistered_under_it, stop),
        cmocka_unit_test_teardown(the_failure_of_an_entity_comes_from_a_call_that_fails, stop),
        cmocka_unit_test_teardown(a_jfce_tells_of_a_completion, stop),
        cmocka_unit_test_teardown(connected_jetties_are_bound, stop),
        cmocka_unit_test_teardown(a_port_flap_is_announced, stop),
        cmocka_unit_test(an_import_never_reaches_a_later_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
