#include <errno.h>
#include <pthread.h>

#include "kit_base.h"
#include "kit_descriptor.h"
#include "kit_frame.h"
#include "test.h"

enum {
    REGIONS = 60
};

static void lookups_agree_with_a_linear_search(void **state)
{
    static struct kit_region regions[REGIONS];
    struct kit_regions table = {0};
    uint64_t random = 1;
    (void)state;

    for (uint64_t step = 1; step <= 3000; step++) {
        struct kit_region *region = &regions[test_random(&random) % (step < 200 ? 2 : REGIONS)];
        if (region->id != 0) {
            kit_regions_remove(&table, region);
            region->id = 0;
        } else {
            *region = (struct kit_region){
                .start = test_random(&random) % 1000, .id = step, .rights = test_random(&random) % 4};
            region->bytes = 1 + test_random(&random) % 200;
            assert_true(kit_regions_insert(&table, region));
        }
        for (int probe = 0; probe < 20; probe++) {
            const uint64_t start = test_random(&random) % 1200;
            const uint64_t bytes = 1 + test_random(&random) % 100;
            const enum kit_right need = probe % 2 ? KIT_MAY_READ : KIT_MAY_WRITE;
            const struct kit_region *newest = NULL;
            struct kit_found found;
            bool overlaps = false;
            for (const struct kit_region *at = regions; at < regions + REGIONS; at++) {
                if (at->id > (newest != NULL ? newest->id : 0) && at->start <= start &&
                    start + bytes <= at->start + at->bytes && (at->rights & need) != 0)
                    newest = at;
                overlaps |= at->id != 0 && at->start < start + bytes && start < at->start + at->bytes;
            }
            assert_int_equal(kit_regions_find(&table, start, bytes, need, &found) ? found.id : 0,
                             newest != NULL ? newest->id : 0);
            assert_false(kit_regions_find(&table, start, UINT64_MAX - start / 2, need, &found));
            assert_int_equal(kit_regions_overlap(&table, start, bytes), overlaps);
        }
    }
    kit_regions_fini(&table);
}

static struct kit_regions busy_table;
static struct kit_region steady = {.start = 5000, .bytes = 10, .id = 1, .key = 77, .rights = KIT_MAY_READ};
static _Atomic bool changing;

static void *look_up(void *misses)
{
    for (struct kit_found found; changing;)
        *(int *)misses += !kit_regions_find(&busy_table, 5002, 4, KIT_MAY_READ, &found) || found.key != 77;
    return NULL;
}

static void lookups_hold_while_the_table_changes(void **state)
{
    static struct kit_region others[200];
    pthread_t reader;
    int misses = 0;
    (void)state;

    assert_true(kit_regions_insert(&busy_table, &steady));
    changing = true;
    assert_int_equal(pthread_create(&reader, NULL, look_up, &misses), 0);
    for (uint64_t i = 0; i < 20000; i++) {
        struct kit_region *region = &others[i % 200];
        if (i / 200 % 2 == 0) {
            *region = (struct kit_region){.start = 4000 - i % 200, .bytes = 1, .id = 2 + i};
            assert_true(kit_regions_insert(&busy_table, region));
        } else {
            kit_regions_remove(&busy_table, region);
        }
    }
    changing = false;
    pthread_join(reader, NULL);
    assert_int_equal(misses, 0);
    kit_regions_fini(&busy_table);
}

/* Peers of another release or byte order depend on these bytes. */
static void the_wire_formats_are_fixed(void **state)
{
    const struct kit_descriptor descriptor = {
        1100,
        1,
        0x0102030405060708,
        {.start = 0x1000, .bytes = 0x20, .id = 9, .token = 0xc1c2c3c4c5c6, .rights = 3}};
    uint8_t bytes[KIT_DESCRIPTOR_MAX_BYTES];
    struct kit_descriptor decoded;
    (void)state;

    kit_frame_encode(
        &(struct kit_frame){KIT_FRAME_WRITE, KIT_FRAME_NOTIFY, 4, 2, 7, 0xa0b0, 0x100000000, 0xc1c2c3c4c5c6},
        bytes);
    assert_memory_equal(bytes, "\x11\x42\0\1\0\0\0\0\0\0\0\0\0\0\xa0\xb0\0\7\xc1\xc2\xc3\xc4\xc5\xc6",
                        KIT_FRAME_BYTES);

    assert_int_equal(kit_descriptor_encode(&descriptor, bytes), 56);
    assert_memory_equal(bytes + 48, "\0\3\xc1\xc2\xc3\xc4\xc5\xc6", 8);
    assert_memory_equal(bytes, "HNM2\0\0\4\x4c\0\1\0\0", 12);
    assert_memory_equal(bytes + 16, "\1\2\3\4\5\6\7\10\0\0\0\0\0\0\0\11\0\0\0\0\0\0\x10\0\0\0\0\0\0\0\0\x20",
                        32);
    assert_null(kit_descriptor_decode(bytes, 56, &decoded));
    for (size_t bit = 0; bit < 56 * 8; bit++) {
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_non_null(kit_descriptor_decode(bytes, 56, &decoded));
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

static ssize_t send_outcome; /* 0 takes everything */
static size_t sent_bytes;

static ssize_t fake_send(struct kit_channel *stream, const struct iovec *parts, size_t count)
{
    const size_t before = sent_bytes;
    (void)stream;
    for (size_t i = 0; send_outcome == 0 && i < count; i++)
        sent_bytes += parts[i].iov_len;
    return send_outcome != 0 ? send_outcome : (ssize_t)(sent_bytes - before);
}

static void fake_want_room(struct kit_channel *stream, bool wanted)
{
    (void)stream, (void)wanted;
}

static void a_stream_holds_only_plain_writes_and_loses_none(void **state)
{
    static const struct kit_carrier carrier = {
        .hold_bytes = 1000, .send = fake_send, .want_room = fake_want_room};
    static struct kit_stream stream = {
        .channel = {.tick_set = true, .face.socket.fd = -1, .notify.bell = &stream.channel.own_bell}};
    const struct kit_op write = {.local = (uint8_t[8]){0}, .bytes = 8};
    (void)state;

    assert_int_equal(kit_stream_init(&stream, &carrier), 0);
    kit_stream_post(&stream.channel.face, &write);
    kit_stream_post(&stream.channel.face, &(struct kit_op){.notify = true, .more = true});
    assert_int_equal(sent_bytes, 0);
    kit_stream_post(&stream.channel.face, &write); /* ends a batch with a notify in it */
    assert_int_equal(sent_bytes, 88);

    send_outcome = -ENOBUFS;
    kit_stream_post(&stream.channel.face, &(struct kit_op){.notify = true});
    send_outcome = 0;
    assert_true(kit_stream_flush(&stream));
    assert_int_equal(sent_bytes, 112);

    send_outcome = -ETIMEDOUT;
    kit_stream_post(&stream.channel.face, &(struct kit_op){.notify = true});
    assert_int_equal(stream.channel.error, HCCL_E_NETWORK);
    kit_stream_fini(&stream.channel);
}

static const uint8_t *next_byte;

static ssize_t peek_one_byte(struct kit_channel *stream, const uint8_t **data)
{
    (void)stream;
    *data = next_byte;
    return 1;
}

static void consume_one_byte(struct kit_channel *stream)
{
    (void)stream;
    next_byte++;
}

static void a_flag_that_arrives_in_pieces_is_stored_whole(void **state)
{
    static const struct kit_carrier carrier = {.peek = peek_one_byte, .consume = consume_one_byte};
    static struct kit_endpoint_state endpoint;
    static struct kit_stream stream = {.channel.endpoint = &endpoint, .carrier = &carrier};
    static uint64_t flag;
    struct kit_region region = {.start = (uintptr_t)&flag, .bytes = 8, .rights = KIT_MAY_WRITE};
    uint8_t wire[KIT_FRAME_BYTES + 8];
    (void)state;

    assert_int_equal(kit_tokens_issue(&endpoint.tokens, &region), 0);
    kit_tokens_enable(&endpoint.tokens, &region);
    memset(wire, 0xff, sizeof wire);
    for (size_t bytes = 1; bytes <= 8; bytes++) {
        kit_frame_encode(
            &(struct kit_frame){
                .type = KIT_FRAME_WRITE, .address = region.start, .bytes = bytes, .token = region.token},
            wire);
        for (flag = 0, next_byte = wire; next_byte < wire + KIT_FRAME_BYTES + bytes;) {
            assert_int_equal(flag, 0);
            assert_true(kit_stream_poll(&stream.channel.face));
        }
        assert_int_equal(__builtin_popcountll(flag), 8 * bytes);
    }
    kit_tokens_fini(&endpoint.tokens);
}

static void addresses_are_read_and_written(void **state)
{
    static const char *const good[] = {"192.0.2.1", "2001:db8::1"};
    static const char *const bad[] = {"", "192.0.2", "eid:12", "id:", "id:-1", "id:4294967296", "host"};
    struct kit_address address;
    CommAddr comm;
    (void)state;

    for (size_t i = 0; i < KIT_COUNT(good); i++) {
        assert_true(kit_address_parse(good[i], &comm) && kit_address_from_comm(&comm, &address));
        assert_string_equal(kit_address_format(&address).text, good[i]);
    }
    for (size_t i = 0; i < KIT_COUNT(bad); i++)
        assert_false(kit_address_parse(bad[i], &comm));
}

static void options_keep_to_their_range(void **state)
{
    static const HcommNicOptionInfo option = KIT_OPTION_INT("KIT_TEST_OPTION", "5", 1, 9, "");
    static const char *const bad[] = {"0", "10", "3x", " ", "99999999999999999999"};
    int64_t value = 0;
    (void)state;

    assert_true(kit_option_int(&option, &value) == 0 && value == 5);
    setenv(option.name, " 9\r", 1);
    assert_true(kit_option_int(&option, &value) == 0 && value == 9);
    for (size_t i = 0; i < KIT_COUNT(bad); i++) {
        setenv(option.name, bad[i], 1);
        assert_int_equal(kit_option_int(&option, &value), HCCL_E_PARA);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_agree_with_a_linear_search),
        cmocka_unit_test(lookups_hold_while_the_table_changes),
        cmocka_unit_test(the_wire_formats_are_fixed),
        cmocka_unit_test(a_stream_holds_only_plain_writes_and_loses_none),
        cmocka_unit_test(a_flag_that_arrives_in_pieces_is_stored_whole),
        cmocka_unit_test(addresses_are_read_and_written),
        cmocka_unit_test(options_keep_to_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
