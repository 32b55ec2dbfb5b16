/* SPDX-License-Identifier: Apache-2.0 */
/* The conditions that a case's flags ask for. They begin before the plugin is loaded. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cf_world.h"
#include "kit_base.h"

enum {
    QUEUE_NUM = 4,
    STRIPE_BYTES = 4096,
    /* RoCE's on Ethernet, without and with jumbo frames. */
    NARROW_MTU_BYTES = 1024,
    WIDE_MTU_BYTES = 4096,
    PROFILER_PERIOD_US = 1000,
    /* So far past an fd_set that select() is unlikely to work by luck. */
    OPEN_FILES = 2000,
    SPARE_FILES = 200
};

static pthread_t profiler;
static atomic_bool profiling;

static void take_sample(int signal_number)
{
    (void)signal_number;
}

/* A timer's signal would nearly always go to the first thread, and spare the plugin's own. */
static void *interrupt_every_thread(void *tasks)
{
    const long own = syscall(SYS_gettid);

    for (; profiling; cf_sleep_us(PROFILER_PERIOD_US)) {
        rewinddir(tasks);
        for (struct dirent *entry; (entry = readdir(tasks));) {
            long thread = strtol(entry->d_name, NULL, 10);
            if (thread > 0 && thread != own)
                syscall(SYS_tgkill, getpid(), thread, SIGPROF);
        }
    }
    closedir(tasks);
    return NULL;
}

/* Without SA_RESTART, as Python's handlers are. */
static void start_profiler(void)
{
    DIR *tasks = opendir("/proc/self/task");

    profiling = true;
    if (!tasks || sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_sample}, NULL) != 0 ||
        (errno = pthread_create(&profiler, NULL, interrupt_every_thread, tasks)) != 0)
        cf_system_failed("start its profiler");
}

static void open_many_files(void)
{
    struct rlimit limit;
    int idle[2], fd = 0;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || pipe2(idle, O_CLOEXEC) != 0)
        cf_system_failed("open many files");
    if (limit.rlim_max < FD_SETSIZE + SPARE_FILES)
        cf_omit(CF_UNSEEN, "only %lu files may be open: raise ulimit -Hn", limit.rlim_max);
    limit.rlim_cur = limit.rlim_max < 2 * OPEN_FILES ? limit.rlim_max : 2 * OPEN_FILES;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        cf_system_failed("raise its limit of open files");
    while (fd < OPEN_FILES && (rlim_t)fd + SPARE_FILES < limit.rlim_cur) {
        fd = fcntl(idle[0], F_DUPFD_CLOEXEC, 0);
        if (fd < 0)
            cf_system_failed("open many files");
    }
}

void cf_set_field(struct cf_world *w, const char *name, uint32_t value)
{
    struct cf_text error;

    if (!cf_settings_add(&w->settings, cf_format("%s=%u", name, value).text, &error))
        cf_omit(CF_UNSEEN, "the case must set %s, and %s", name, error.text);
}

void cf_default_field(struct cf_world *w, const char *name, uint32_t value)
{
    if (cf_settings_get(&w->settings, name, 0) != cf_settings_get(&w->settings, name, 1))
        cf_set_field(w, name, value);
}

/* A vendor's protocol may use RoCE's attributes. HCOMM's others have their own in those bytes. */
static void use_queues(struct cf_world *w)
{
    if (w->plan->protocol != COMM_PROTOCOL_ROCE && w->plan->protocol < COMM_PROTOCOL_CUSTOM_BASE)
        cf_skip("the protocol has no queueNum");
    if (cf_settings_get(&w->settings, "roceAttr.queueNum", 0) <= 1)
        cf_set_field(w, "roceAttr.queueNum", w->plan->variant == 0 ? QUEUE_NUM : 2);
    cf_default_field(w, "roceAttr.qpThreshold", STRIPE_BYTES);
    cf_tolerate(w, CF_REFUSAL_BY_RESULT,
                cf_cases[w->plan->case_index].rule == ABI_RULE_QUEUES ? "a queueNum above 1" : NULL);
}

/* Only on loopback is another address known to be this host's, and within reach. */
static void move_to_own_address(struct cf_world *w)
{
    static const uint8_t mapped_loopback[13] = {[10] = 0xff, 0xff, 127};
    CommAddr first, own;

    if (!kit_address_parse(w->facts.device, &first) ||
        (first.type == COMM_ADDR_TYPE_IP_V4
             ? first.raws[0] != 127
             : memcmp(first.raws, mapped_loopback, sizeof(mapped_loopback)) != 0))
        cf_omit(CF_UNSEEN, "a second address is tried only beside one in 127.0.0.0/8");
    if (w->plan->spoke == 0)
        return;
    own = first;
    uint8_t *last = &own.raws[first.type == COMM_ADDR_TYPE_IP_V4 ? 3 : 15];
    *last = (uint8_t)(*last < 128 ? *last + w->plan->spoke : *last - w->plan->spoke);
    if (w->facts.mocks)
        cf_alter_devices(&first, &own, 0, NULL);
    w->desc = cf_describe_endpoint(w, &own);
    w->has_desc = true;
}

void cf_begin_conditions(struct cf_world *w)
{
    uint32_t flags = cf_cases[w->plan->case_index].flags;

    if (flags & CF_OWN_ADDRESSES)
        move_to_own_address(w);
    if (flags & CF_QUEUES)
        use_queues(w);
    if (flags & (CF_NARROW_CLIENT | CF_NARROW_SERVER)) {
        bool narrow = flags & (w->side == CF_CLIENT ? CF_NARROW_CLIENT : CF_NARROW_SERVER);
        cf_alter_devices(NULL, NULL, narrow ? NARROW_MTU_BYTES : WIDE_MTU_BYTES, NULL);
        cf_tolerate(w, CF_REFUSAL_BY_STATUS, "unequal MTUs");
    }
    if ((flags & CF_SPECIFICATION) && !(w->facts.mocks & CF_MOCK_VERBS))
        cf_skip("the plugin uses no mock verbs device");
    if (flags & CF_SPECIFICATION)
        cf_alter_devices(NULL, NULL, 0, "specification");
    if (flags & CF_MANY_FILES)
        open_many_files();
    if (flags & CF_PROFILED)
        start_profiler();
}

void cf_end_conditions(void)
{
    if (atomic_exchange(&profiling, false))
        pthread_join(profiler, NULL);
}
