#include "hccn_parse.h"

#include <string.h>

#include "rping_api.h"

enum {
    LLDP_CUT_BYTES = 1999, /* the device's answer ends here, even in mid-line */
};

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

static struct hccn_text strip(struct hccn_text text, const char *leading, const char *trailing)
{
    while (text.length > 0 && is_one_of(text.at[0], leading)) {
        text.at++;
        text.length--;
    }
    while (text.length > 0 && is_one_of(text.at[text.length - 1], trailing))
        text.length--;
    return text;
}

static struct hccn_text trim(struct hccn_text text)
{
    return strip(text, " \t\r\n", " \t\r\n");
}

/* Takes from `rest` all before the first of `separators`, and drops that one. */
static struct hccn_text take(struct hccn_text *rest, const char *separators)
{
    struct hccn_text part = {rest->at, 0};
    while (part.length < rest->length && !is_one_of(rest->at[part.length], separators))
        part.length++;
    const size_t used = part.length + (part.length < rest->length);
    rest->at += used;
    rest->length -= used;
    return part;
}

static bool starts_with(struct hccn_text text, const char *word)
{
    return text.length >= strlen(word) && memcmp(text.at, word, strlen(word)) == 0;
}

static bool equals(struct hccn_text text, const char *word)
{
    return text.length == strlen(word) && starts_with(text, word);
}

static bool parse_ipv4(struct hccn_text text, struct kit_address *ip)
{
    text = trim(text);
    return kit_diag_parse_address(text.at, text.length, ip) && kit_address_is_v4(ip);
}

struct hccn_text hccn_first_line(struct hccn_text output)
{
    output = trim(output);
    return trim(take(&output, "\n"));
}

enum hccn_verdict hccn_judge(int exit_status, struct hccn_text output)
{
    static const struct {
        enum hccn_verdict verdict;
        int exit_status; /* 0 for none of its own */
        const char *message;
    } failures[] = {
        {HCCN_TRACE_RUNNING, 0, "Traceroute is running"},
        {HCCN_BUSY, 11, "hccn_tool is busy"},
        {HCCN_BUSY, 25, NULL},
        {HCCN_BAD_DEVICE, 4, "Get invalid device id"},
        {HCCN_NOT_PERMITTED, 12, "permission denied"},
        {HCCN_NO_ADDRESS, 13, "Get ipconf failed"},
        {HCCN_LINK_DOWN, 22, "Execute failed: Link status is down"},
        {HCCN_FAILED, 0, "Execute failed"},
        {HCCN_FAILED, 0, "Cmd execute failed"},
    };
    /* Later lines may be a neighbour's own words. */
    const struct hccn_text line = hccn_first_line(output);
    for (size_t i = 0; i < sizeof failures / sizeof failures[0]; i++) {
        if ((exit_status != 0 && exit_status == failures[i].exit_status) ||
            (failures[i].message != NULL && starts_with(line, failures[i].message)))
            return failures[i].verdict;
    }
    return exit_status == 0 ? HCCN_GOOD : HCCN_FAILED;
}

bool hccn_parse_address(struct hccn_text output, struct kit_address *ip)
{
    while (output.length > 0) {
        struct hccn_text line = take(&output, "\n");
        if (equals(trim(take(&line, ":")), "ipaddr") && parse_ipv4(line, ip))
            return true;
    }
    return false;
}

static void keep_first(char out[HCOMM_NIC_DIAG_TEXT_SIZE], struct hccn_text value)
{
    if (out[0] == '\0')
        kit_diag_copy_name(out, value.at, value.length);
}

/* "Ifname: 400GE1/1/5:1" is its subtype, a colon, a space and the value. */
static struct hccn_text without_subtype(struct hccn_text line)
{
    struct hccn_text value = line;
    take(&value, ":");
    return starts_with(value, " ") ? trim(value) : line;
}

static bool is_heading(struct hccn_text line)
{
    const size_t suffix = strlen(" TLV");
    line = strip(line, "", " \t\r");
    return line.length > suffix && !is_one_of(line.at[0], " \t") &&
           memcmp(line.at + line.length - suffix, " TLV", suffix) == 0;
}

void hccn_parse_neighbor(struct hccn_text output, HcommNicDiagNeighbor *neighbor)
{
    memset(neighbor, 0, sizeof *neighbor);
    const bool cut = output.length >= LLDP_CUT_BYTES;
    struct hccn_text heading = {"", 0};
    while (output.length > 0) {
        const struct hccn_text raw = take(&output, "\n");
        struct hccn_text line = trim(raw);
        struct kit_address ip;
        /* Half of an address is another address. */
        if (cut && output.length == 0)
            break;
        if (is_heading(raw))
            heading = line;
        else if (equals(heading, "Chassis ID TLV"))
            keep_first(neighbor->chassis, without_subtype(line));
        else if (equals(heading, "Port ID TLV"))
            keep_first(neighbor->port, without_subtype(line));
        else if (equals(heading, "System Name TLV"))
            keep_first(neighbor->name, line);
        else if (equals(heading, "Management Address TLV") && neighbor->management.text[0] == '\0' &&
                 equals(take(&line, ":"), "IPv4") && parse_ipv4(line, &ip))
            neighbor->management = kit_diag_address_text(&ip);
    }
}

void hccn_parse_counters(struct hccn_text output, HcommNicDiagCounters *counters)
{
    static const char *const names[] = {
        [HCOMM_NIC_DIAG_TX_PFC] = "mac_tx_pfc_pkt_num",
        [HCOMM_NIC_DIAG_RX_PFC] = "mac_rx_pfc_pkt_num",
        [HCOMM_NIC_DIAG_TX_CNP] = "roce_tx_cnp_pkt_num",
        [HCOMM_NIC_DIAG_RX_CNP] = "roce_rx_cnp_pkt_num",
        [HCOMM_NIC_DIAG_TX_PACKETS] = "mac_tx_total_pkt_num",
        [HCOMM_NIC_DIAG_RX_PACKETS] = "mac_rx_total_pkt_num",
        [HCOMM_NIC_DIAG_TX_ERRORS] = "mac_tx_bad_pkt_num",
        [HCOMM_NIC_DIAG_RX_ERRORS] = "mac_rx_bad_pkt_num",
    };
    *counters = (HcommNicDiagCounters){0};
    while (output.length > 0) {
        struct hccn_text line = take(&output, "\n");
        const struct hccn_text name = trim(take(&line, ":")), digits = trim(line);
        uint64_t value;
        for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
            if (equals(name, names[i]) && kit_diag_parse_u64(digits.at, digits.length, &value))
                kit_diag_set_counter(counters, (HcommNicDiagCounter)i, value);
        }
    }
}

void hccn_parse_path(struct hccn_text output, HcommNicDiagPath *path)
{
    memset(path, 0, sizeof *path);
    while (output.length > 0) {
        struct hccn_text line = trim(take(&output, "\n"));
        const struct hccn_text number = take(&line, " \t");
        uint64_t hop;
        if (!kit_diag_parse_u64(number.at, number.length, &hop) || hop < 1 || hop > HCOMM_NIC_DIAG_MAX_HOPS)
            continue;
        while (line.length > 0 && path->hops[hop - 1].text[0] == '\0') {
            struct kit_address ip;
            if (parse_ipv4(strip(take(&line, " \t"), "([", ")],;"), &ip))
                path->hops[hop - 1] = kit_diag_address_text(&ip);
        }
    }
}

/* -1 unless it is from 0 to an hour. */
static int64_t span_us(struct rping_time from, struct rping_time to)
{
    const uint64_t million = 1000000, span = (to.s - from.s) * million + to.us - from.us;
    return span <= 3600 * million ? (int64_t)span : -1;
}

static struct kit_address raw_address(const char *bytes)
{
    CommAddr comm = {.type = COMM_ADDR_TYPE_IP_V4};
    struct kit_address address;
    memcpy(&comm.addr, bytes, sizeof comm.addr);
    kit_address_from_comm(&comm, &address);
    return address;
}

static bool find_peer(const struct rping_slot *slot, const struct kit_address *own, struct kit_address *peer)
{
    struct kit_address ends[2];
    if (!kit_diag_parse_address(slot->src_address, strnlen(slot->src_address, sizeof slot->src_address),
                                &ends[0]) ||
        !kit_diag_parse_address(slot->dst_address, strnlen(slot->dst_address, sizeof slot->dst_address),
                                &ends[1])) {
        ends[0] = raw_address(slot->src_address + RPING_RAW_TARGET_OFFSET);
        ends[1] = raw_address(slot->src_address + RPING_RAW_CLIENT_OFFSET);
    }
    *peer = ends[kit_address_equal(&ends[0], own) ? 1 : 0];
    return kit_address_equal(&ends[0], own) || kit_address_equal(&ends[1], own);
}

bool hccn_parse_slot(const void *bytes, const struct kit_address *own, struct hccn_reply *reply)
{
    struct rping_slot slot;
    memcpy(&slot, bytes, sizeof slot);
    *reply = (struct hccn_reply){.batch_id = slot.batch_id};
    if ((slot.t4.s == 0 && slot.t4.us == 0) || !find_peer(&slot, own, &reply->peer))
        return false;
    const int64_t whole_us = span_us(slot.t1, slot.t4), held_us = span_us(slot.t2, slot.t3);
    reply->timed = held_us >= 0 && whole_us >= held_us;
    if (reply->timed) {
        const uint64_t held_ns = (uint64_t)held_us * KIT_NS_PER_US;
        reply->rtt_ns = (uint64_t)whole_us * KIT_NS_PER_US - held_ns;
        reply->delay_ns = held_ns < UINT32_MAX ? (uint32_t)held_ns : UINT32_MAX;
    }
    return true;
}
