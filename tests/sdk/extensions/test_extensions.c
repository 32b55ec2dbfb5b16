/* SPDX-License-Identifier: Apache-2.0 */
/* Tables that are shorter and longer than their reader's. */
#include <sys/mman.h>
#include <unistd.h>

#include "hcomm_nic_diag.h"
#include "kit_base.h"
#include "test.h"

enum {
    FILL = 0xa5
};

/* A read past its end crashes. */
static CommAbiHeader *guarded_table(uint32_t magic_word, uint32_t bytes)
{
    static uint8_t *pages;
    const size_t page_bytes = (size_t)getpagesize();

    if (pages == NULL)
        pages = mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page_bytes, page_bytes, PROT_NONE), 0);
    CommAbiHeader *header = memset(pages + page_bytes - bytes, FILL, bytes);
    *header = (CommAbiHeader){1, magic_word, bytes, 0};
    return header;
}

TEST(any_size_from_the_first_is_read_and_the_rest_is_zero)
{
    struct {
        HcommNicDiagOps known;
        void *appended[3];
    } copy;
    const uint8_t *bytes = (const uint8_t *)&copy;

    for (uint32_t size = sizeof(CommAbiHeader); size < 2 * sizeof copy; size += 4) {
        const uint32_t kept = size < 96 ? 0 : size < sizeof copy ? size / 8 * 8 : sizeof copy;
        memset(&copy, 1, sizeof copy);
        assert_int_equal(
            HcommNicCopyTable(guarded_table(7, size), 7, HCOMM_NIC_DIAG_MIN_SIZE, &copy, sizeof copy),
            kept > 0);
        assert_int_equal(copy.known.header.size, kept);
        for (uint32_t i = sizeof(CommAbiHeader); i < sizeof copy; i++)
            assert_int_equal(bytes[i], i < kept ? FILL : 0);
    }
    assert_false(HcommNicCopyTable(guarded_table(8, 96), 7, 96, &copy, sizeof copy));
    assert_null(copy.known.probe);
    assert_false(HcommNicCopyTable(NULL, 7, 96, &copy, sizeof copy));
}

static uint32_t seven_seconds(void)
{
    return 7;
}

static uint32_t timeout_from_host(uint32_t bytes)
{
    static const HcommNicHost silent = {.header = {1, HCOMM_NIC_HOST_MAGIC_WORD, sizeof silent, 0}};
    const HcommNicHost whole = {.header = {1, HCOMM_NIC_HOST_MAGIC_WORD, bytes, 0},
                                .getDefaultTimeout = seven_seconds};
    void *host = guarded_table(HCOMM_NIC_HOST_MAGIC_WORD, bytes);

    memcpy(host, &whole, bytes < sizeof whole ? bytes : sizeof whole);
    kit_set_host(&silent);
    kit_set_host(host);
    return kit_default_timeout_s();
}

TEST(the_kit_takes_the_first_host_and_any_later_one)
{
    assert_int_equal(timeout_from_host(32), 7);
    assert_int_equal(timeout_from_host(sizeof(HcommNicHost) + 64), 7);
    assert_int_equal(timeout_from_host(24), HCOMM_NIC_DEFAULT_TIMEOUT_S);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_size_from_the_first_is_read_and_the_rest_is_zero),
        cmocka_unit_test(the_kit_takes_the_first_host_and_any_later_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
