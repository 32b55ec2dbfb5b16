/* A worker's entry point, and its side of the board. */
#include "cf_worker.h"

#include <errno.h>
#include <fcntl.h>
#include <ffi.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cf_world.h"

enum {
    MAY_BLOCK_MS = 700,
    WAIT_GRACE_S = 3
};

static struct cf_board *board;
static struct cf_plan plan;
static ffi_cif interfaces[ABI_SLOT_COUNT];
static ffi_type *parameter_types[ABI_SLOT_COUNT][1 + ABI_MAX_PARAMS];
static _Atomic(const char *) current_excuse;
static _Thread_local uint32_t caller;
static _Thread_local enum cf_patience caller_patience;

/* A worker that has a verdict stays until it is dismissed, so that its end gives the other no errors. */
static noreturn void park(void)
{
    for (;;)
        pause();
}

/* Through exit(), which writes a coverage build's counts. Should that hang, the runner soon kills it. */
static void exit_if_dismissed(int signal_number)
{
    (void)signal_number;
    if (atomic_exchange(&board->dismissed, 0))
        exit(0); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

__attribute__((format(printf, 5, 0))) static noreturn void conclude(enum cf_verdict verdict,
                                                                    enum cf_omission omission, uint32_t slot,
                                                                    const char *expected, const char *format,
                                                                    va_list arguments)
{
    static atomic_flag concluded = ATOMIC_FLAG_INIT;

    if (!atomic_flag_test_and_set(&concluded)) {
        vsnprintf(board->seen.text, sizeof(board->seen.text), format, arguments);
        board->expected = cf_format("%s", expected);
        board->slot = slot;
        board->omission = omission;
        const char *excuse = current_excuse;
        if (verdict == CF_FAILED && excuse) {
            board->seen = cf_format("%s: %s", excuse, cf_format("%s", board->seen.text).text);
            board->omission = CF_CUT_SHORT;
            verdict = CF_SKIPPED;
        }
        atomic_store(&board->verdict, verdict);
    }
    park();
}

#define CONCLUDE(verdict, omission, slot, expected, format)             \
    do {                                                                \
        va_list arguments;                                              \
        va_start(arguments, format);                                    \
        conclude(verdict, omission, slot, expected, format, arguments); \
    } while (0)

void cf_fail(const char *expected, const char *seen_format, ...)
{
    CONCLUDE(CF_FAILED, CF_INAPPLICABLE, CF_NO_SLOT, expected, seen_format);
}

void cf_fail_in(uint32_t slot, const char *expected, const char *seen_format, ...)
{
    CONCLUDE(CF_FAILED, CF_INAPPLICABLE, slot, expected, seen_format);
}

void cf_skip(const char *format, ...)
{
    CONCLUDE(CF_SKIPPED, CF_INAPPLICABLE, CF_NO_SLOT, "", format);
}

void cf_omit(enum cf_omission omission, const char *format, ...)
{
    CONCLUDE(CF_SKIPPED, omission, CF_NO_SLOT, "", format);
}

void cf_leave_out(enum cf_omission omission, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(board->seen.text, sizeof(board->seen.text), format, arguments);
    va_end(arguments);
    board->omission = omission;
}

void cf_excuse(const char *excuse)
{
    current_excuse = excuse;
}

void cf_cannot_run(const char *format, ...)
{
    CONCLUDE(CF_CANNOT_RUN, CF_INAPPLICABLE, CF_NO_SLOT, "", format);
}

void cf_system_failed(const char *what)
{
    cf_cannot_run("the suite cannot %s: %s", what, strerror(errno));
}

void cf_abandon(void)
{
    unsigned running = CF_RUNNING;

    atomic_compare_exchange_strong(&board->verdict, &running, CF_ABANDONED);
    park();
}

void cf_give_notice(void)
{
    board->leaving = 1;
    atomic_store(&board->verdict, CF_PASSED);
}

void cf_leave(int signal_number)
{
    cf_give_notice();
    kill(getpid(), signal_number);
    park();
}

void cf_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(board->note.text, sizeof(board->note.text), format, arguments);
    va_end(arguments);
}

void cf_hint(const char *text)
{
    board->hint = cf_format("%s", text);
}

void cf_doubt(bool doubtful)
{
    board->doubtful = doubtful;
}

void cf_publish(struct cf_facts *facts, enum cf_stage stage)
{
    facts->stage = stage;
    board->plan.facts = *facts;
    cf_survey_libraries(&board->survey, &plan);
}

void cf_publish_path(const char *path)
{
    snprintf(board->plan.path, sizeof(board->plan.path), "%s", path);
}

void *cf_map(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        cf_cannot_run("cannot allocate %zu bytes: %s", bytes, strerror(errno));
    return pages;
}

void *cf_map_at(void *address, size_t bytes)
{
    if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != address)
        cf_omit(CF_UNSEEN, "the suite cannot map memory at %p", address);
    return address;
}

void cf_set_patience(enum cf_patience patience)
{
    caller_patience = patience;
}

static void enter(uint32_t slot, const char *name, uint32_t extra_s)
{
    struct cf_call_state *call = &board->calls[caller];
    uint32_t limit_s = caller_patience == CF_PATIENCE_USUAL ? plan.timeout_s : plan.lonely_timeout_s;

    call->slot = slot;
    call->may_block = caller_patience == CF_PATIENCE_MAY_BLOCK;
    call->is_lengthy = caller_patience == CF_PATIENCE_LENGTHY;
    call->limit_ms = call->may_block ? MAY_BLOCK_MS * (plan.wrapped ? 10 : 1) : (limit_s + extra_s) * 1000;
    if (name)
        snprintf(call->name, sizeof(call->name), "%s", name);
    atomic_fetch_add(&call->serial, 1);
}

void cf_enter(const char *name)
{
    enter(CF_NO_SLOT, name, 0);
}

void cf_exit(void)
{
    atomic_fetch_add(&board->calls[caller].serial, 1);
}

static void prepare_interfaces(void)
{
    ffi_type *const types[] = {[ABI_TYPE_POINTER] = &ffi_type_pointer,
                               [ABI_TYPE_U64] = &ffi_type_uint64,
                               [ABI_TYPE_U32] = &ffi_type_uint32,
                               [ABI_TYPE_I32] = &ffi_type_sint32};

    for (uint32_t slot = 0; slot < ABI_SLOT_COUNT; slot++) {
        parameter_types[slot][0] = &ffi_type_pointer;
        for (uint32_t i = 0; i < abi_slots[slot].param_count; i++)
            parameter_types[slot][1 + i] = types[abi_params[abi_slots[slot].params[i]].type];
        if (ffi_prep_cif(&interfaces[slot], FFI_DEFAULT_ABI, 1 + abi_slots[slot].param_count,
                         &ffi_type_sint32, parameter_types[slot]) != FFI_OK)
            cf_cannot_run("libffi refuses the signature of %s", abi_slots[slot].name);
    }
}

int32_t cf_call(const struct cf_object *object, enum abi_slot_id slot, const struct cf_args *args)
{
    abi_function function = abi_slot_get(&object->ops, slot);
    void *ctx = object->ctx, *pointers[1 + ABI_MAX_PARAMS] = {&ctx};
    union {
        uint64_t wide;
        uint32_t narrow;
    } values[ABI_MAX_PARAMS];
    ffi_sarg result;

    if (!function || (plan.facts.broken & CF_BIT(slot)))
        return slot == ABI_EP_INIT || slot == ABI_CH_INIT ? HCCL_SUCCESS : HCCL_E_NOT_SUPPORT;
    for (uint32_t i = 0; i < abi_slots[slot].param_count; i++) {
        enum abi_param param = abi_slots[slot].params[i];
        if (parameter_types[slot][1 + i]->size == sizeof(uint32_t))
            values[i].narrow = (uint32_t)args->of[param];
        else
            values[i].wide = args->of[param];
        pointers[1 + i] = &values[i];
    }
    enter(slot, NULL, abi_slots[slot].effects & ABI_WAITS ? WAIT_GRACE_S : 0);
    ffi_call(&interfaces[slot], function, &result, pointers);
    cf_exit();
    return (int32_t)result;
}

void cf_expect_success(enum abi_slot_id slot, int32_t result)
{
    if (result != HCCL_SUCCESS)
        cf_fail_in(slot, cf_format("%s returns 0", cf_route_name(slot).text).text, "it returned %s",
                   cf_result_text(result).text);
}

static void *run_thread(void *argument)
{
    const struct cf_thread *thread = argument;

    caller = 1 + thread->index;
    thread->run(thread->w, thread->index);
    return NULL;
}

void cf_thread_start(struct cf_thread *thread, void (*run)(struct cf_world *, uint32_t), struct cf_world *w,
                     uint32_t index)
{
    *thread = (struct cf_thread){.run = run, .w = w, .index = index};
    int error = pthread_create(&thread->id, NULL, run_thread, thread);
    if (error != 0)
        cf_cannot_run("cannot start a thread: %s", strerror(error));
}

void cf_thread_join(struct cf_thread *thread)
{
    pthread_join(thread->id, NULL);
}

/* Returns NULL, or why not. */
static const char *attach_board(void)
{
    static const char misused[] =
        "it is for hcomm-conform's own use, and a --wrap command must leave descriptors 3 to 6 open";
    struct stat status;

    if (fstat(CF_BOARD_FD, &status) != 0)
        return errno == EBADF ? misused : strerror(errno);
    if (status.st_size != sizeof(*board))
        return misused;
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, CF_BOARD_FD, 0);
    int error = errno;
    close(CF_BOARD_FD);
    if (board == MAP_FAILED)
        return strerror(error);
    plan = board->plan;
    return plan.case_index < cf_case_count ? NULL : misused;
}

static bool is_traced(void)
{
    static const char label[] = "\nTracerPid:";
    char status[1024] = "";
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    const char *field = read(fd, status, sizeof(status) - 1) > 0 ? strstr(status, label) : NULL;
    close(fd);
    return field && strtol(field + strlen(label), NULL, 10) != 0;
}

int cf_worker_main(void)
{
    static struct cf_world world;
    const char *refusal = attach_board();

    if (refusal) {
        fprintf(stderr, "hcomm-conform " CF_WORKER_ARGUMENT ": %s\n", refusal);
        _exit(2);
    }
    const struct cf_case *test = &cf_cases[plan.case_index];
    const struct sigaction dismissal = {.sa_handler = exit_if_dismissed, .sa_flags = SA_RESTART};
    bool set_up = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && sigaction(CF_DISMISSAL, &dismissal, NULL) == 0;
    for (uint32_t i = 0; set_up && (i == 0 || (plan.spoke == 0 && i < cf_spoke_count(test))); i++)
        set_up = fcntl(CF_LINK_FD + (int)i, F_SETFD, FD_CLOEXEC) == 0;
    if (!set_up)
        cf_system_failed("set a worker up");
    if (!plan.wrapped)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    board->debugged = plan.wrapped && is_traced();
    prepare_interfaces();

    cf_world_init(&world, &plan);
    cf_begin_conditions(&world);
    if (!(test->flags & CF_UNLOADED))
        cf_load(&world.plugin, &plan, CF_STAGE_INFO);
    if (plan.surveys)
        cf_survey(&board->survey, &world);
    else
        test->run(&world);
    cf_close_all(&world);
    cf_end_conditions();
    if (fcntl(STDIN_FILENO, F_GETFD) < 0 && errno == EBADF)
        cf_fail("the plugin closes only its own file descriptors",
                "it closed descriptor 0, as happens when a zeroed field is taken for a descriptor");
    atomic_store(&board->verdict, CF_PASSED);
    cf_enter("exit");
    return 0;
}
