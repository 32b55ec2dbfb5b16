#include "transcript.h"

#include <fcntl.h>

enum {
    LINE_BYTES = 400,
    MAX_LINES = 1000,
    /* How long something more may take to show. A slow machine can hide an extra, but never fails. */
    SETTLE_US = 2000,
    RECORDING_SETTLE_US = 100000,
    OUTCOME_DEADLINE_MS = 20000,
    RECORDING_DEADLINE_MS = 2000,
};

struct history {
    char completions[LINE_BYTES / 4];
    char events[LINE_BYTES / 8];
};

static struct {
    char text[LINE_BYTES];
    bool reached;
} lines[MAX_LINES];
static int line_count, differences;
static bool recording;
static char name[LINE_BYTES / 4];

void transcript_open(const char *path)
{
    FILE *file;

    recording = path == NULL;
    if (recording)
        return;
    file = fopen(path, "r");
    assert_non_null(file);
    while (line_count < MAX_LINES && fgets(lines[line_count].text, LINE_BYTES, file) != NULL) {
        char *text = lines[line_count++].text;
        text[strcspn(text, "\n")] = '\0';
    }
    fclose(file);
}

void scene(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof(name), format, arguments);
    va_end(arguments);
}

static const char *expected(void)
{
    const size_t length = strlen(name);

    for (int i = 0; i < line_count; i++) {
        if (strncmp(lines[i].text, name, length) == 0 && lines[i].text[length] == '\t') {
            lines[i].reached = true;
            return lines[i].text + length + 1;
        }
    }
    return "(not in the transcript)";
}

void saw(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (recording) {
        printf("%s\t%s\n", name, text);
    } else if (strcmp(text, expected()) != 0) {
        printf("%s\n  transcript:  %s\n  this device: %s\n", name, expected(), text);
        differences++;
    }
    fflush(stdout);
}

static const char *error_name(int error)
{
    return error == 0 ? "accepted" : strerrorname_np(error);
}

void saw_error(int error)
{
    saw("%s", error_name(error));
}

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)
#define NAME(prefix, name) [prefix##name] = #name

static const char *known(const char *text)
{
    return text != NULL ? text : "?";
}

/* Only the fields that the specification defines. */
static void add_completion(struct history *history, const struct end *end, const struct ibv_wc *wc)
{
    static const char *const statuses[256] = {
        NAME(IBV_WC_, LOC_LEN_ERR),       NAME(IBV_WC_, LOC_QP_OP_ERR),  NAME(IBV_WC_, LOC_PROT_ERR),
        NAME(IBV_WC_, WR_FLUSH_ERR),      NAME(IBV_WC_, BAD_RESP_ERR),   NAME(IBV_WC_, REM_INV_REQ_ERR),
        NAME(IBV_WC_, REM_ACCESS_ERR),    NAME(IBV_WC_, REM_OP_ERR),     NAME(IBV_WC_, RETRY_EXC_ERR),
        NAME(IBV_WC_, RNR_RETRY_EXC_ERR), NAME(IBV_WC_, LOC_ACCESS_ERR), NAME(IBV_WC_, MW_BIND_ERR)};
    static const char *const opcodes[256] = {
        NAME(IBV_WC_, SEND),      NAME(IBV_WC_, RDMA_WRITE), NAME(IBV_WC_, RDMA_READ),
        NAME(IBV_WC_, COMP_SWAP), NAME(IBV_WC_, FETCH_ADD),  NAME(IBV_WC_, BIND_MW),
        NAME(IBV_WC_, LOCAL_INV), NAME(IBV_WC_, RECV),       NAME(IBV_WC_, RECV_RDMA_WITH_IMM)};

    assert_int_equal(wc->qp_num, end->qp->qp_num);
    if (wc->status != IBV_WC_SUCCESS) {
        APPEND(history->completions, " %s", known(statuses[(uint8_t)wc->status]));
        return;
    }
    APPEND(history->completions, " %s", known(opcodes[(uint8_t)wc->opcode]));
    if (wc->opcode != IBV_WC_SEND && wc->opcode != IBV_WC_RDMA_WRITE && wc->opcode != IBV_WC_BIND_MW &&
        wc->opcode != IBV_WC_LOCAL_INV)
        APPEND(history->completions, "/%u", wc->byte_len);
    if ((wc->opcode & IBV_WC_RECV) != 0)
        APPEND(history->completions, "%s%s", (wc->wc_flags & IBV_WC_GRH) != 0 ? "/grh" : "",
               (wc->wc_flags & IBV_WC_WITH_IMM) != 0 ? "/imm" : "");
}

static void follow(struct history *history, const struct end *end)
{
    static const char *const events[256] = {NAME(IBV_EVENT_, CQ_ERR),
                                            NAME(IBV_EVENT_, QP_FATAL),
                                            NAME(IBV_EVENT_, QP_REQ_ERR),
                                            NAME(IBV_EVENT_, QP_ACCESS_ERR),
                                            NAME(IBV_EVENT_, COMM_EST),
                                            NAME(IBV_EVENT_, SRQ_LIMIT_REACHED),
                                            NAME(IBV_EVENT_, QP_LAST_WQE_REACHED)};
    struct ibv_async_event event;
    struct ibv_wc wc;

    while (ibv_poll_cq(end->cq, 1, &wc) == 1)
        add_completion(history, end, &wc);
    fcntl(end->context->async_fd, F_SETFL, O_NONBLOCK);
    while (ibv_get_async_event(end->context, &event) == 0) {
        APPEND(history->events, " event %s", known(events[(uint8_t)event.event_type]));
        ibv_ack_async_event(&event);
    }
}

void saw_outcome(int error)
{
    static const uint8_t zeros[BYTES];
    const int64_t deadline_ms =
        clock_ms(CLOCK_MONOTONIC) + (recording ? RECORDING_DEADLINE_MS : OUTCOME_DEADLINE_MS);
    struct history of_a = {0}, of_b = {0};
    char text[LINE_BYTES];

    for (bool last = false, settled = false; !settled;) {
        usleep(!last ? 200 : recording ? RECORDING_SETTLE_US : SETTLE_US);
        settled = last;
        follow(&of_a, &a);
        follow(&of_b, &b);
        snprintf(text, sizeof(text), "%s; a: %s%s%s; b: %s%s%s%s", error_name(error),
                 state_name(state_of(a.qp)), of_a.completions, of_a.events, state_name(state_of(b.qp)),
                 of_b.completions, of_b.events, memcmp(b.memory, zeros, BYTES) != 0 ? ", written" : "");
        last = (recording ? error != 0 || of_a.completions[0] != '\0' : strcmp(text, expected()) == 0) ||
               clock_ms(CLOCK_MONOTONIC) > deadline_ms;
    }
    saw("%s", text);
}

int transcript_close(void)
{
    for (int i = 0; i < line_count; i++)
        if (!lines[i].reached)
            differences += printf("not reached: %s\n", lines[i].text) > 0;
    return differences;
}
