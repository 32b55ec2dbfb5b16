/*
 * The trace layer: a file in the Trace Event format, which Perfetto opens.
 *
 * Nothing is buffered, and each event is written over the closing bracket together with a new one. So the
 * file is whole whenever the process hangs or dies, and the call at fault is the slice that never ends.
 */
#include "abi_names.h"
#include "kit_base.h"
#include "layer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char layer[] = "trace";
static const char ending[] = "\n]\n";
static const HcommNicOptionInfo file_option = KIT_OPTION_TEXT("HCOMM_NIC_TRACE_FILE", "hcomm-trace-%p.json",
                                                              "Where the trace goes; %p is the process id");
static const HcommNicOptionInfo limit_option =
    KIT_OPTION_INT("HCOMM_NIC_TRACE_MAX_MIB", "256", 1, 1 << 20, "The size at which tracing stops");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int fd; /* -1 in a forked child until its first event */
    bool stopped;
    off_t size; /* without the ending */
    off_t limit;
    char pattern[PATH_MAX];
    char path[PATH_MAX + 64];
} trace = {.fd = -1};

struct line {
    size_t used;
    char text[768];
};

__attribute__((format(printf, 2, 3))) static void add(struct line *line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line->text + line->used, sizeof(line->text) - line->used, format, arguments);
    va_end(arguments);
    line->used += strlen(line->text + line->used);
}

static bool append(struct line *line)
{
    const size_t length = line->used;

    add(line, "%s", ending);
    errno = ENOSPC; /* what a short write means */
    if (pwrite(trace.fd, line->text, line->used, trace.size) != (ssize_t)line->used)
        return false;
    trace.size += (off_t)length;
    return true;
}

/* False if another process is tracing to that file. */
static bool claim(void)
{
    trace.fd = open(trace.path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (trace.fd < 0 || flock(trace.fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    close(trace.fd);
    trace.fd = -1;
    return false;
}

static bool open_file(void)
{
    const char *mark = strstr(trace.pattern, "%p");
    const int pid = getpid();
    struct line line = {0};

    if (mark != NULL)
        snprintf(trace.path, sizeof(trace.path), "%.*s%d%s", (int)(mark - trace.pattern), trace.pattern, pid,
                 mark + 2);
    else
        snprintf(trace.path, sizeof(trace.path), "%s", trace.pattern);
    if (!claim()) {
        const size_t length = strlen(trace.path);
        snprintf(trace.path + length, sizeof(trace.path) - length, ".%d", pid);
        claim();
    }
    trace.size = 0;
    add(&line, "[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"hcomm-nic\"}}",
        pid);
    if (trace.fd >= 0 && ftruncate(trace.fd, 0) == 0 && append(&line))
        return true;
    layer_log(HCOMM_NIC_LOG_ERROR, layer, NULL,
              "cannot write %s: %s; set %s to a regular file that you can write.", trace.path,
              kit_strerror(errno), file_option.name);
    if (trace.fd >= 0)
        close(trace.fd);
    trace.fd = -1;
    return false;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    if (trace.fd >= 0)
        close(trace.fd);
    trace.fd = -1;
    trace.stopped = false;
    after_fork();
}

/* At load: the start runs under a lock that a fork takes, and before glibc 2.36 the two would deadlock. */
__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

int32_t layer_trace_start(void)
{
    int64_t limit_mib;
    const int32_t result = kit_option_int(&limit_option, &limit_mib);

    if (result != HCCL_SUCCESS)
        return result;
    trace.limit = (off_t)limit_mib << 20;
    snprintf(trace.pattern, sizeof(trace.pattern), "%s", kit_option_text(&file_option));
    return open_file() ? HCCL_SUCCESS : HCCL_E_OPEN_FILE_FAILURE;
}

static void write_event(struct line *line)
{
    if (trace.fd < 0 && !open_file()) {
        trace.stopped = true;
    } else if (trace.size + (off_t)(line->used + strlen(ending)) > trace.limit) {
        trace.stopped = true;
        layer_log(HCOMM_NIC_LOG_WARNING, layer, NULL, "%s has reached its limit, so tracing stops; raise %s.",
                  trace.path, limit_option.name);
    } else if (!append(line)) {
        trace.stopped = true;
        layer_log(HCOMM_NIC_LOG_WARNING, layer, NULL, "cannot write %s: %s; tracing stops.", trace.path,
                  kit_strerror(errno));
        if (ftruncate(trace.fd, trace.size) == 0)
            append(&(struct line){0});
    }
}

static void emit(struct line *line)
{
    const int saved = errno;

    add(line, "}}");
    pthread_mutex_lock(&lock);
    if (!trace.stopped)
        write_event(line);
    pthread_mutex_unlock(&lock);
    errno = saved;
}

static void start_event(struct line *line, char phase)
{
    const uint64_t now_ns = kit_now_ns();

    line->used = 0;
    add(line, ",\n{\"ph\":\"%c\",\"ts\":%" PRIu64 ".%03u,\"pid\":%d,\"tid\":%ld,", phase,
        now_ns / KIT_NS_PER_US, (unsigned)(now_ns % KIT_NS_PER_US), getpid(), syscall(SYS_gettid));
}

static void add_parameter(struct line *line, enum abi_param param, uint64_t value)
{
    const struct abi_param_info *info = &abi_params[param];

    if (param == ABI_PARAM_DATA_TYPE)
        add(line, ",\"%s\":\"%s\"", info->name, abi_data_type_name((int32_t)value));
    else if (param == ABI_PARAM_REDUCE_OP)
        add(line, ",\"%s\":\"%s\"", info->name, abi_reduce_op_name((int32_t)value));
    else if (info->type == ABI_TYPE_POINTER || param == ABI_PARAM_THREAD || value >> 53 != 0)
        add(line, ",\"%s\":\"0x%" PRIx64 "\"", info->name, value); /* too wide for a JSON number */
    else
        add(line, ",\"%s\":%" PRIu64, info->name, value);
}

void layer_trace_begin(const struct layer_call *call)
{
    const struct abi_slot *slot = &abi_slots[call->slot];
    const CommMem *memory = layer_pointer(call, ABI_PARAM_MEM);
    struct line line;

    start_event(&line, 'B');
    add(&line, "\"name\":\"%s\",\"cat\":\"%s\",\"args\":{\"slot\":\"%s\",\"endpoint\":%u", slot->function,
        call->endpoint->plugin, slot->name, call->endpoint->number);
    if (call->channel != NULL)
        add(&line, ",\"channel\":%u", call->channel->number);
    for (uint32_t i = 0; i < slot->param_count; i++)
        add_parameter(&line, slot->params[i], call->values[slot->params[i]]);
    if (memory != NULL)
        add(&line, ",\"addr\":\"0x%" PRIxPTR "\",\"size\":%" PRIu64, (uintptr_t)memory->addr, memory->size);
    emit(&line);
}

void layer_trace_end(const struct layer_call *call, int32_t result)
{
    const int32_t *status = layer_pointer(call, ABI_PARAM_STATUS_OUT);
    struct line line;

    start_event(&line, 'E');
    add(&line, "\"args\":{\"result\":\"%s\",\"code\":%d", abi_result_name(result), result);
    if (result == HCCL_SUCCESS && status != NULL)
        add(&line, ",\"link\":\"%s\"", abi_status_name(*status));
    emit(&line);
}
