#include "hccn_tool.h"

#include <stdio.h>

#include "hccn_command.h"

enum {
    FIRST_BUSY_PAUSE_MS = 20,
    LONGEST_BUSY_PAUSE_MS = 320,
    PACKETS_PER_HOP = 3,
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static enum hccn_verdict verdict_of(const struct hccn_output *output)
{
    return hccn_judge(output->exit_status, hccn_output_text(output));
}

/* Repeats the command while it meets `obstacle` or a busy tool, for as long as the settings allow. */
static int32_t insist(const struct hccn_tool *tool, const char *const *words, uint64_t timeout_ms,
                      enum hccn_verdict obstacle, struct hccn_output *output)
{
    const uint64_t deadline_ns = kit_now_ns() + tool->busy_ms * KIT_NS_PER_MS;
    for (uint64_t pause_ms = FIRST_BUSY_PAUSE_MS;; pause_ms *= pause_ms < LONGEST_BUSY_PAUSE_MS ? 2 : 1) {
        const int32_t result = hccn_command_run(tool->device, words, timeout_ms, output);
        if (result != HCCL_SUCCESS)
            return result;
        const enum hccn_verdict verdict = verdict_of(output);
        const uint64_t now_ns = kit_now_ns(), pause_ns = pause_ms * KIT_NS_PER_MS;
        if ((verdict != HCCN_BUSY && verdict != obstacle) || now_ns >= deadline_ns)
            return HCCL_SUCCESS;
        /* The clock's low digits keep two callers from colliding again. */
        kit_diag_sleep_until(now_ns + pause_ns / 2 + now_ns % pause_ns);
    }
}

static int32_t explain(const struct hccn_tool *tool, const char *query, const struct hccn_output *output)
{
    static const struct {
        HcclResult result;
        const char *advice;
    } meanings[] = {
        [HCCN_GOOD] = {HCCL_SUCCESS, ""},
        [HCCN_BUSY] = {HCCL_E_UNAVAIL, "another program keeps it busy"},
        [HCCN_TRACE_RUNNING] = {HCCL_E_UNAVAIL, "a reset did not help; look for another program that traces"},
        [HCCN_BAD_DEVICE] = {HCCL_E_NOT_FOUND, "use a physical id, as in /dev/davinci*"},
        [HCCN_NOT_PERMITTED] = {HCCL_E_UNAVAIL, "run as root"},
        [HCCN_NO_ADDRESS] = {HCCL_E_UNAVAIL, "the port has no address, or lacks this query"},
        [HCCN_LINK_DOWN] = {HCCL_E_UNAVAIL, "check the cable and the switch port"},
        [HCCN_FAILED] = {HCCL_E_DRV, "run it by hand to see more"},
    };
    const enum hccn_verdict verdict = verdict_of(output);
    if (verdict == HCCN_GOOD)
        return HCCL_SUCCESS;
    const struct hccn_text line = hccn_first_line(hccn_output_text(output));
    return KIT_DIAG_ERROR(meanings[verdict].result, "`hccn_tool -i %u %s` said \"%.*s\" (status %d); %s",
                          tool->device, query, line.length < 200 ? (int)line.length : 200, line.at,
                          output->exit_status, meanings[verdict].advice);
}

static int32_t ask(struct hccn_tool *tool, const char *query, struct hccn_output *output)
{
    pthread_mutex_lock(&tool->query_lock);
    const int32_t result = insist(tool, WORDS(query, "-g"), tool->timeout_ms, HCCN_BUSY, output);
    pthread_mutex_unlock(&tool->query_lock);
    return result != HCCL_SUCCESS ? result : explain(tool, query, output);
}

int32_t hccn_tool_address(struct hccn_tool *tool, struct kit_address *ip)
{
    struct hccn_output output;
    const int32_t result = ask(tool, "-ip", &output);
    if (result == HCCL_SUCCESS && !hccn_parse_address(hccn_output_text(&output), ip))
        return KIT_DIAG_ERROR(
            HCCL_E_UNAVAIL, "`hccn_tool -i %u -ip -g` gave no IPv4 address; give the port one", tool->device);
    return result;
}

int32_t hccn_tool_neighbor(struct hccn_tool *tool, HcommNicDiagNeighbor *neighbor)
{
    struct hccn_output output;
    const int32_t result = ask(tool, "-lldp", &output);
    if (result == HCCL_SUCCESS)
        hccn_parse_neighbor(hccn_output_text(&output), neighbor);
    return result;
}

int32_t hccn_tool_counters(struct hccn_tool *tool, HcommNicDiagCounters *counters)
{
    struct hccn_output output;
    const int32_t result = ask(tool, "-stat", &output);
    if (result == HCCL_SUCCESS)
        hccn_parse_counters(hccn_output_text(&output), counters);
    return result;
}

/* If this fails, the next trace finds the device busy and tries again. */
static void reset_trace(const struct hccn_tool *tool)
{
    struct hccn_output output;
    insist(tool, WORDS("-traceroute", "reset"), tool->timeout_ms, HCCN_BUSY, &output);
}

struct number {
    char text[12];
};

static struct number number(uint32_t value)
{
    struct number made;
    snprintf(made.text, sizeof made.text, "%u", value);
    return made;
}

int32_t hccn_tool_trace(struct hccn_tool *tool, const HcommNicDiagFlow *flow,
                        const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    struct kit_address peer;
    if (!kit_diag_read_address(&flow->peer, &peer) || !kit_address_is_v4(&peer))
        return KIT_DIAG_ERROR(HCCL_E_PARA, "the hccn back end traces only IPv4, not %s", flow->peer.text);
    const uint32_t wait_s = (params->hopTimeoutMs + 999) / 1000;
    const struct number wait = number(wait_s), hops = number(params->maxHops),
                        src_port = number(flow->srcPort), dst_port = number(KIT_DIAG_ROCE_PORT),
                        dscp = number(flow->trafficClass >> 2);
    /* Left to itself the tool picks a random destination port, and switches then pick another path. */
    const char *const *words =
        WORDS("-traceroute", "-g", "-w", wait.text, "-m", hops.text, "-sport", src_port.text, "-dport",
              dst_port.text, "-t", dscp.text, "-d", flow->peer.text);
    const uint64_t timeout_ms =
        tool->timeout_ms + (uint64_t)params->maxHops * PACKETS_PER_HOP * wait_s * 1000;
    struct hccn_output output;

    pthread_mutex_lock(&tool->trace_lock);
    kit_diag_sleep_until(tool->next_trace_ns);
    int32_t result = insist(tool, words, timeout_ms, HCCN_TRACE_RUNNING, &output);
    if (result == HCCL_SUCCESS && verdict_of(&output) == HCCN_TRACE_RUNNING) {
        /* It has had time to finish, so it is what a killed command left behind. */
        reset_trace(tool);
        result = insist(tool, words, timeout_ms, HCCN_BUSY, &output);
    }
    if (result == HCCL_E_TIMEOUT || (result == HCCL_SUCCESS && verdict_of(&output) == HCCN_GOOD))
        reset_trace(tool);
    tool->next_trace_ns = kit_now_ns() + tool->trace_gap_ms * KIT_NS_PER_MS;
    pthread_mutex_unlock(&tool->trace_lock);

    if (result == HCCL_SUCCESS)
        result = explain(tool, "-traceroute", &output);
    if (result == HCCL_SUCCESS)
        hccn_parse_path(hccn_output_text(&output), path);
    return result;
}
