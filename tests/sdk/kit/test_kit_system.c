/* The kit under a clock that races, and under kernels with and without PROCMAP_QUERY. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kit_access.h"
#include "kit_stream_engine.h"
#include "test.h"

static time_t now_s = 1;
static bool old_kernel;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){.tv_sec = now_s++};
    return 0;
}

int __real_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
    errno = ENOTTY;
    return old_kernel ? -1 : __real_ioctl(fd, request, argument);
}

static void access_is_the_same_on_every_kernel(void **state)
{
    enum {
        PAGES = 24,
    };
    static const int kinds[] = {PROT_READ | PROT_WRITE, PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *base = mmap(NULL, PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t random = 7;
    int rights[PAGES];
    (void)state;

    for (size_t i = 0; i < PAGES; i++) {
        rights[i] = kinds[test_random(&random) % KIT_COUNT(kinds)];
        assert_int_equal(mprotect(base + i * page, page, rights[i]), 0);
    }
    for (int round = 0; round < 200; round++) {
        const size_t start = test_random(&random) % ((PAGES - 3) * page);
        const CommMem mem = {COMM_MEM_TYPE_HOST, base + start, 1 + test_random(&random) % (3 * page)};
        int least = PROT_READ | PROT_WRITE;
        uint16_t found;

        for (size_t i = start / page; i <= (start + mem.size - 1) / page; i++)
            least &= rights[i];
        old_kernel = round % 2;
        assert_int_equal(kit_access_check(&mem, &found), least != PROT_NONE ? 0 : HCCL_E_PARA);
        assert_int_equal(found & (KIT_MAY_READ | KIT_MAY_WRITE), least); /* the same bits as PROT_ */
        assert_int_equal(kit_access_check(&(CommMem){COMM_MEM_TYPE_HOST, (void *)8, 8}, &found), HCCL_E_PARA);
    }
    munmap(base, PAGES * page);
}

static ssize_t send_all(struct kit_channel *stream, const struct iovec *parts, size_t count)
{
    (void)stream, (void)count;
    return (ssize_t)parts->iov_len;
}

static bool busy_with_other_things(struct kit_channel *channel)
{
    (void)channel;
    return true;
}

static void the_257th_read_waits_and_gives_up_after_1836_s(void **state)
{
    static const struct kit_carrier carrier = {.send = send_all};
    static const struct kit_transport transport = {.poll = busy_with_other_things};
    static struct kit_endpoint_state endpoint;
    static struct kit_stream stream = {.channel = {.transport = &transport,
                                                   .endpoint = &endpoint,
                                                   .opened = true,
                                                   .caller_driven = true,
                                                   .face.socket.fd = -1,
                                                   .notify.bell = &stream.channel.own_bell}};
    const struct kit_op read = {.kind = KIT_OP_READ, .local = (uint8_t[8]){0}, .bytes = 8};
    (void)state;

    assert_int_equal(kit_stream_init(&stream, &carrier), 0);
    for (int i = 0; i < 256; i++)
        assert_int_equal(kit_stream_post(&stream.channel.face, &read), 0);
    const time_t start_s = now_s;
    assert_int_equal(kit_stream_post(&stream.channel.face, &read), HCCL_E_TIMEOUT);
    assert_in_range(now_s - start_s, 1836, 1840);
    assert_string_equal(stream.channel.cause, "a transfer did not finish in 1836 s");
    kit_stream_fini(&stream.channel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(access_is_the_same_on_every_kernel),
        cmocka_unit_test(the_257th_read_waits_and_gives_up_after_1836_s),
    };
    setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
