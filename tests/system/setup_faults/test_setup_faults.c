/* Fails each allocation and system call of set-up in turn. Every call ends, and nothing stays allocated. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kit_address.h"
#include "kit_clock.h"
#include "shm_plugin.h"
#include "test.h"

static _Atomic long calls_left; /* the call that takes it to 0 fails */
static _Atomic long blocks, mappings;

static bool fails(void)
{
    if (atomic_fetch_sub(&calls_left, 1) != 1)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

static void *counted_mapping(void *base)
{
    mappings += base != MAP_FAILED;
    return base;
}

// NOLINTBEGIN(bugprone-macro-parentheses): types and parameter lists
#define WRAP(type, name, parameters, call, failure) \
    type __real_##name parameters;                  \
    type __wrap_##name parameters                   \
    {                                               \
        return fails() ? failure : (call);          \
    }
#define SYSTEM(name, parameters, arguments) WRAP(int, name, parameters, __real_##name arguments, -1)
// NOLINTEND(bugprone-macro-parentheses)

/* clang-format off */
WRAP(void *, malloc, (size_t a), counted(__real_malloc(a)), NULL)
WRAP(void *, calloc, (size_t a, size_t b), counted(__real_calloc(a, b)), NULL)
WRAP(void *, aligned_alloc, (size_t a, size_t b), counted(__real_aligned_alloc(a, b)), NULL)
WRAP(void *, realloc, (void *a, size_t b), a != NULL ? __real_realloc(a, b) : counted(__real_realloc(a, b)), NULL)
WRAP(void *, mmap, (void *a, size_t b, int c, int d, int e, off_t f),
     counted_mapping(__real_mmap(a, b, c, d, e, f)), MAP_FAILED)
WRAP(int, pthread_create, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d),
     __real_pthread_create(a, b, c, d), EAGAIN)
WRAP(ssize_t, getrandom, (void *a, size_t b, unsigned c), __real_getrandom(a, b, c), -1)
WRAP(ssize_t, sendmsg, (int a, const struct msghdr *b, int c), __real_sendmsg(a, b, c), -1)
WRAP(ssize_t, recvmsg, (int a, struct msghdr *b, int c), __real_recvmsg(a, b, c), -1)
SYSTEM(socket, (int a, int b, int c), (a, b, c))
SYSTEM(bind, (int a, const void *b, socklen_t c), (a, b, c))
SYSTEM(listen, (int a, int b), (a, b))
SYSTEM(connect, (int a, const void *b, socklen_t c), (a, b, c))
SYSTEM(accept4, (int a, void *b, socklen_t *c, int d), (a, b, c, d))
SYSTEM(getsockname, (int a, void *b, socklen_t *c), (a, b, c))
SYSTEM(getsockopt, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
SYSTEM(epoll_create1, (int a), (a))
SYSTEM(timerfd_create, (int a, int b), (a, b))
SYSTEM(memfd_create, (const char *a, unsigned b), (a, b))
SYSTEM(ftruncate, (int a, off_t b), (a, b))
/* clang-format on */

void __real_free(void *block);
void __wrap_free(void *block)
{
    blocks -= block != NULL;
    __real_free(block);
}

int __real_munmap(void *base, size_t bytes);
int __wrap_munmap(void *base, size_t bytes)
{
    mappings--;
    return __real_munmap(base, bytes);
}

struct plugin {
    int protocol;
    HcommNicPluginCreateEndpointFunc create_endpoint;
    HcommNicPluginCreateChannelFunc create_channel;
};

struct end {
    void *memory, *handle, *endpoint, *channel;
    HcommNicEndpointOps *ops;
    HcommNicChannelOps *channel_ops;
};

static bool open_end(const struct plugin *plugin, const EndpointDesc *desc, struct end *end)
{
    return shm_allocate(4096, &end->memory) == 0 &&
           plugin->create_endpoint(desc, &end->endpoint, &end->ops) == 0 &&
           end->ops->registerMemory(end->endpoint, &(CommMem){COMM_MEM_TYPE_HOST, end->memory, 4096}, NULL,
                                    &end->handle) == 0;
}

static bool connect_ends(const struct plugin *plugin, const EndpointDesc *remote, struct end ends[2])
{
    const uint64_t until_ns = kit_now_ns() + 30 * KIT_NS_PER_S;
    int32_t status[2] = {1, 1};
    HcommChannelDesc desc;
    uint32_t port = 0;

    if (ends[1].ops->getListenPort(ends[1].endpoint, &port) != 0)
        return false;
    for (int i = 1; i >= 0; i--) {
        HcommChannelDescInit(&desc, 1);
        desc.remoteEndpoint = *remote;
        desc.notifyNum = 1;
        desc.memHandles = &ends[i].handle;
        desc.memHandleNum = 1;
        desc.role = (HcommSocketRole)i;
        desc.port = (uint16_t)port;
        if (plugin->create_channel(ends[i].endpoint, &desc, &ends[i].channel, &ends[i].channel_ops) != 0)
            return false;
    }
    while (status[0] + status[1] > 0 && status[0] < 2 && status[1] < 2) {
        assert_true(kit_now_ns() < until_ns);
        usleep(100);
        for (int i = 0; i < 2; i++)
            ends[i].channel_ops->getStatus(ends[i].channel, &status[i]);
    }
    return status[0] + status[1] == 0;
}

static bool run_once(const struct plugin *plugin)
{
    struct end ends[2] = {0};
    EndpointDesc desc;

    EndpointDescInit(&desc, 1);
    desc.protocol = (CommProtocol)plugin->protocol;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    kit_address_parse("127.0.0.1", &desc.commAddr);
    const bool worked = open_end(plugin, &desc, &ends[0]) && open_end(plugin, &desc, &ends[1]) &&
                        connect_ends(plugin, &desc, ends) &&
                        ends[0].channel_ops->writeWithNotifyNbi(
                            ends[0].channel, ends[1].memory, memcpy(ends[0].memory, "moved", 6), 6, 0) == 0 &&
                        ends[0].channel_ops->fence(ends[0].channel) == 0;
    if (worked)
        assert_string_equal(ends[1].memory, "moved");
    for (int i = 0; i < 2; i++) {
        if (ends[i].channel != NULL)
            ends[i].channel_ops->destroy(ends[i].channel);
        if (ends[i].endpoint != NULL)
            ends[i].ops->destroy(ends[i].endpoint);
        if (ends[i].memory != NULL)
            assert_int_equal(shm_free(ends[i].memory), 0);
    }
    return worked;
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    assert_non_null(folder);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static void fail_each_call(void **state)
{
    const int descriptors = count_descriptors();
    long errors = 0;
    long nth = 0;

    do {
        calls_left = ++nth;
        const bool worked = run_once(*state);
        assert_true(worked || calls_left <= 0);
        errors += !worked;
        assert_int_equal(blocks, 0);
        assert_int_equal(mappings, 0);
        assert_int_equal(count_descriptors(), descriptors);
    } while (calls_left <= 0);
    calls_left = 0;
    print_message("%ld calls failed in turn: %ld gave an error, and the rest were overcome\n", nth - 1,
                  errors);
    assert_true(errors > 40);
}

int main(void)
{
    static struct plugin shm = {COMM_PROTOCOL_PCIE, shm_create_endpoint, shm_create_channel};
    static struct plugin tcp = {1100, HcommNicPluginCreateEndpoint, HcommNicPluginCreateChannel};
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(fail_each_call, &shm),
                                       cmocka_unit_test_prestate(fail_each_call, &tcp)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
