/* A peer that dies or stops. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "cf_cases.h"

enum {
    DEATH_DELAY_US = 30000,
    NOTICE_MS = 2000,
    SILENCE_MS = 500,
    LONGEST_SILENCE_MS = 2000,
    SLOW_FAILURE_MS = 3000
};

static void wait_in_vain(struct cf_world *w, uint32_t index)
{
    (void)index;
    if (cf_try_wait(w, w->wait_slot, 0, 0, 1) == HCCL_SUCCESS)
        cf_fail_in(w->wait_slot, "a wait fails when the peer dies without signalling", "it returned 0");
}

static int32_t try_and_fence(const struct cf_world *w, const struct cf_op *op)
{
    struct cf_args args = cf_op_args(w, op);
    int32_t result = cf_call_route(w, 0, op->route, &args), fenced = cf_try_fence(w, 0);

    return result != HCCL_SUCCESS ? result : fenced;
}

/* Whatever these return, they must return. A read may even work, from memory that outlives its owner. */
static void call_the_dead(struct cf_world *w, const struct cf_op *stream, const struct cf_op *read)
{
    int64_t since_ms = cf_now_ms();

    if (read && try_and_fence(w, read) == HCCL_SUCCESS && w->fence_slot != CF_NO_SLOT)
        cf_check_op(w, read, "when a read from a dead peer and its fence both return 0");
    for (uint32_t i = 0; i < 2 * CF_BATCH_ROUTE && cf_now_ms() - since_ms < SLOW_FAILURE_MS; i++) {
        struct cf_op op = *stream;
        uint32_t effects = cf_route_effects(i % CF_BATCH_ROUTE);

        op.route = i % CF_BATCH_ROUTE;
        op.bytes = 64;
        if (cf_has(w, op.route) && (effects & (ABI_WRITES | ABI_READS | ABI_SIGNALS)) &&
            !(effects & ABI_REDUCES))
            try_and_fence(w, &op);
    }
    cf_help_peer(w);
}

/* Stops first, so that the survivor is blocked in the middle of a transfer when the end comes. */
static noreturn void stop_then_die(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec soon = {.it_value = {0, 3000L * DEATH_DELAY_US}};
    timer_t timer;

    cf_give_notice(); /* on a slow machine the timer can fire before the next line ends */
    cf_leave(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &soon, NULL) == 0
                 ? SIGSTOP
                 : SIGKILL);
}

static void die_soon(struct cf_world *w, uint32_t index)
{
    (void)w, (void)index;
    cf_sleep_us(DEATH_DELAY_US);
    cf_leave(SIGKILL);
}

static noreturn void die(struct cf_world *w, const struct cf_op *stream)
{
    struct cf_thread killer;

    cf_hear();
    if (w->part == CF_DEATH_IN_LONG_TRANSFER && !w->plan->wrapped)
        stop_then_die();
    cf_thread_start(&killer, die_soon, w, 0);
    for (;;) {
        if (stream->side != w->side || try_and_fence(w, stream) != HCCL_SUCCESS)
            cf_sleep_us(1000);
    }
}

/* Transfers until the link ends with the peer, or the plugin notices first. */
static void stream_until_death(struct cf_world *w, const struct cf_op *stream)
{
    struct cf_args args = cf_op_args(w, stream);

    for (uint32_t i = 0; !cf_link_ready(0); i++) {
        int32_t result = w->part == CF_DEATH_IN_SHORT_TRANSFERS && i % 4 > 0
                             ? cf_call_route(w, 0, stream->route, &args)
                             : try_and_fence(w, stream);
        if (result != HCCL_SUCCESS && result != HCCL_E_AGAIN)
            return;
    }
}

void cf_case_peer_death(struct cf_world *w)
{
    uint32_t reader = cf_route(w, ABI_READS),
             survivor = w->part == CF_DEATH_WHEN_IDLE || w->part == CF_DEATH_OF_READER;
    uint32_t mover = w->part == CF_DEATH_OF_READER ? reader : cf_mover(w);
    uint64_t bytes = w->part == CF_DEATH_IN_LONG_TRANSFER ? 6 * CF_MIB
                     : w->part == CF_DEATH_OF_READER      ? CF_MIB
                                                          : 64;
    bool waits = w->part <= CF_DEATH_IN_LONG_TRANSFER && w->wait_slot < ABI_CH_NOTIFY_WAIT_DEFAULT;
    struct cf_thread waiter;

    cf_need(w->part == CF_DEATH_WHEN_IDLE ||
                (mover != CF_ROUTE_COUNT && cf_route_effects(mover) <= ABI_READS),
            "write or read");
    cf_open_all(w, bytes + CF_USUAL_BYTES);
    cf_exercise(w, 0);
    w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
    const struct cf_op *read = reader != CF_ROUTE_COUNT ? cf_add(w, reader, survivor, 4 * CF_KIB) : NULL;
    const struct cf_op *stream =
        cf_add(w, mover, w->part == CF_DEATH_OF_READER ? !survivor : survivor, bytes);
    cf_prepare(w);
    if (w->side != survivor)
        die(w, stream);
    cf_hint("the peer had been killed");
    if (waits)
        cf_thread_start(&waiter, wait_in_vain, w, 0);
    cf_set_patience(CF_PATIENCE_LONELY);
    cf_tell();
    int64_t since_ms = cf_now_ms();
    if (w->part != CF_DEATH_WHEN_IDLE && stream->side == w->side)
        stream_until_death(w, stream);
    cf_help_until_heard(w);
    if (cf_now_ms() - since_ms < SLOW_FAILURE_MS)
        call_the_dead(w, stream, read);
    if (waits) {
        cf_thread_join(&waiter);
        cf_set_patience(CF_PATIENCE_USUAL);
        if (w->part == CF_DEATH_WHEN_IDLE)
            wait_in_vain(w, 0);
    }
    cf_set_patience(CF_PATIENCE_LONELY);
    w->paired = false;
}

void cf_case_peer_death_fast(struct cf_world *w)
{
    enum abi_slot_id wait = cf_timed_wait(w);

    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    const struct cf_op *op = cf_add(w, cf_mover(w), CF_CLIENT, 64);
    cf_prepare(w);
    if (w->side == CF_SERVER) {
        cf_sleep_us(DEATH_DELAY_US);
        cf_leave(SIGKILL);
    }
    int64_t since_ms = cf_now_ms();
    int32_t result = cf_try_wait(w, wait, 0, 0, 3);
    int64_t elapsed_ms = cf_now_ms() - since_ms - DEATH_DELAY_US / 1000;
    cf_doubt(result != HCCL_SUCCESS);
    if (result == HCCL_SUCCESS || elapsed_ms > NOTICE_MS)
        cf_fail_in(wait, "a pending wait fails within 2 s of the peer's death", "it returned %s after %ld ms",
                   cf_result_text(result).text, elapsed_ms);
    cf_doubt(false);
    if (try_and_fence(w, op) == HCCL_SUCCESS)
        cf_fail("a transfer to a dead peer fails, by its fence", "%s and the fence returned 0",
                cf_route_name(op->route).text);
    w->paired = false;
}

static const HcommNicOptionInfo *find_peer_timeout(const struct cf_world *w)
{
    static const char ending[] = "PEER_TIMEOUT_MS";
    const HcommNicCaps *caps = cf_caps(&w->plugin);

    for (uint32_t i = 0; caps && caps->options && i < caps->optionCount; i++) {
        const HcommNicOptionInfo *option = &caps->options[i];
        size_t length = option->name ? strlen(option->name) : 0;

        if (option->type == HCOMM_NIC_OPTION_INT && length >= strlen(ending) &&
            strcmp(option->name + length - strlen(ending), ending) == 0)
            return option;
    }
    cf_skip("the plugin's caps list no integer option whose name ends in %s", ending);
}

void cf_case_peer_silence(struct cf_world *w)
{
    enum abi_slot_id wait = cf_timed_wait(w);
    const HcommNicOptionInfo *option = find_peer_timeout(w);
    int64_t limit_ms = option->min > SILENCE_MS   ? option->min
                       : option->max < SILENCE_MS ? option->max
                                                  : SILENCE_MS;

    if (limit_ms < 1 || limit_ms > LONGEST_SILENCE_MS)
        cf_skip("%s cannot be set from 1 to %d, and no case waits longer", option->name, LONGEST_SILENCE_MS);
    if (w->side == CF_CLIENT && setenv(option->name, cf_format("%ld", limit_ms).text, 1) != 0)
        cf_system_failed("set a variable");
    cf_hint(cf_format("%s was %ld", option->name, limit_ms).text);
    cf_excuse("the device is too slow for the peer timeout that the case sets");
    cf_open_all(w, CF_USUAL_BYTES);
    cf_excuse(NULL);
    cf_meet();
    if (w->side == CF_SERVER)
        cf_leave(SIGSTOP);
    cf_set_patience(CF_PATIENCE_LONELY);
    cf_doubt(true);
    /* A second longer than is allowed, so that a wait which merely expires is late. */
    uint32_t timeout_s = (uint32_t)(limit_ms + NOTICE_MS + 1999) / 1000;
    int64_t since_ms = cf_now_ms();
    int32_t result = cf_try_wait(w, wait, 0, 0, timeout_s);
    int64_t elapsed_ms = cf_now_ms() - since_ms;
    if (result == HCCL_SUCCESS || elapsed_ms > limit_ms + NOTICE_MS)
        cf_fail_in(wait, cf_format("a wait on a stopped peer fails within %ld ms", limit_ms + NOTICE_MS).text,
                   "it returned %s after %ld ms", cf_result_text(result).text, elapsed_ms);
    cf_doubt(false);
    w->paired = false;
}

void cf_case_lone_destroy(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0); /* a first transfer may need the peer, as to map its memory */
    const struct cf_op *op = cf_add(w, cf_mover(w), CF_CLIENT, 4 * CF_KIB);
    cf_prepare(w);
    if (w->side == CF_SERVER)
        cf_leave(SIGSTOP);
    cf_sleep_us(3 * DEATH_DELAY_US);
    cf_hint("the peer was stopped, with a transfer outstanding");
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    cf_try(w, op);
    cf_set_patience(CF_PATIENCE_USUAL);
    w->paired = false;
}

static void check_not_new(const char *path, int64_t since_ns)
{
    struct statx status;

    /* An unlinked file's name, as /proc gives it, is not found. */
    if (path[0] != '/' || strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0 ||
        statx(AT_FDCWD, path, 0, STATX_TYPE | STATX_BTIME | STATX_CTIME, &status) != 0 ||
        S_ISCHR(status.stx_mode) || S_ISDIR(status.stx_mode))
        return;
    struct statx_timestamp born = status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    if (born.tv_sec * 1000000000 + born.tv_nsec >= since_ns)
        cf_fail("no file that SIGKILL would leave behind", "the plugin created and holds %s", path);
}

void cf_case_no_files(struct cf_world *w)
{
    struct timespec now;
    char line[PATH_MAX + 128];

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    int64_t since_ns = now.tv_sec * 1000000000 + now.tv_nsec;
    cf_meet();
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    DIR *fds = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!fds || !maps)
        cf_system_failed("read /proc/self");
    for (struct dirent *entry; (entry = readdir(fds));) {
        struct sockaddr_un name = {0};
        socklen_t size = sizeof(name) - 1;
        ssize_t length = readlinkat(dirfd(fds), entry->d_name, line, sizeof(line) - 1);

        line[length > 0 ? length : 0] = '\0';
        check_not_new(line, since_ns);
        if (getsockname((int)strtol(entry->d_name, NULL, 10), (struct sockaddr *)&name, &size) == 0 &&
            name.sun_family == AF_UNIX)
            check_not_new(name.sun_path, since_ns);
    }
    while (fgets(line, sizeof(line), maps)) {
        line[strcspn(line, "\n")] = '\0';
        check_not_new(line + strcspn(line, "/"), since_ns);
    }
    closedir(fds);
    fclose(maps);
}
