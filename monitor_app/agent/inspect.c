/* hcomm-monitor inspect: one question to one local device. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "device.h"
#include "mon_text.h"
#include "tool_options.h"

static const char usage[] = "Usage: hcomm-monitor inspect [OPTION...] ip|lldp|counters|trace [DST]\n"
                            "\n"
                            "Asks one local device. It needs no configuration and no agent.\n";

struct question {
    struct device device;
    HcommNicDiagAddress destination;
    uint32_t sport;
    uint32_t traffic_class;
    uint32_t wait_s;
};

static json_t *printable(char *text)
{
    kit_make_printable(text);
    return json_string(text);
}

static json_t *text_or_null(char *text)
{
    return *text != '\0' ? printable(text) : json_null();
}

static json_t *ask_ip(struct question *question, struct mon_error *err)
{
    HcommNicDiagAddress address;
    if (!device_get_address(&question->device, &address, err))
        return NULL;
    return json_pack("{s:o}", "ip", text_or_null(address.text));
}

static json_t *ask_lldp(struct question *question, struct mon_error *err)
{
    HcommNicDiagNeighbor found;
    if (!device_get_neighbour(&question->device, question->wait_s * 1000, &found, err))
        return NULL;
    return json_pack("{s:o, s:o, s:o, s:o}", "mgmt", text_or_null(found.management.text), "chassis",
                     text_or_null(found.chassis), "port", text_or_null(found.port), "name",
                     text_or_null(found.name));
}

/* jansson's integers are signed; print_value() restores the top bit. */
static json_t *ask_counters(struct question *question, struct mon_error *err)
{
    static const char *const names[COUNTER_KINDS] = {"tx_pfc", "rx_pfc", "tx_cnp", "rx_cnp"};
    HcommNicDiagCounters counters;
    if (!device_get_counters(&question->device, &counters, err))
        return NULL;
    json_t *answer = json_pack("{s:b}", "valid",
                               (counters.present & HCOMM_NIC_DIAG_CONGESTION_COUNTERS) ==
                                   HCOMM_NIC_DIAG_CONGESTION_COUNTERS);
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        json_object_set_new(answer, names[i],
                            counters.present & 1U << i ? json_integer((json_int_t)counters.values[i])
                                                       : json_null());
    return answer;
}

static json_t *ask_trace(struct question *question, struct mon_error *err)
{
    struct rpc_task task = {.sport = (uint16_t)question->sport, .peer = question->destination};
    struct rpc_work work = {.traffic_class = (uint8_t)question->traffic_class, .service_level = 4};
    HcommNicDiagPath path;
    if (!device_trace(&question->device, &task, &work, &path, err))
        return NULL;
    json_t *hops = json_array();
    for (uint32_t i = 0; i < path.hopCount; i++)
        json_array_append_new(hops, printable(path.hops[i].text));
    return json_pack("{s:o}", "hops", hops);
}

static void print_value(const json_t *value, bool as_json)
{
    if (json_is_integer(value)) {
        printf("%llu", (unsigned long long)json_integer_value(value));
    } else if (as_json || json_is_boolean(value)) {
        json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_COMPACT);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            const char *hop = json_string_value(json_array_get(value, i));
            printf("%s%s", i > 0 ? " " : "", *hop != '\0' ? hop : "*");
        }
    } else {
        fputs(json_is_string(value) ? json_string_value(value) : "-", stdout);
    }
}

static void print_answer(json_t *answer, bool as_json)
{
    const char *separator = "{";
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(answer, key, value)
    {
        if (as_json)
            printf("%s\"%s\":", separator, key);
        else
            printf("%-8s ", key);
        print_value(value, as_json);
        fputs(as_json ? "" : "\n", stdout);
        separator = ",";
    }
    fputs(as_json ? "}\n" : "", stdout);
}

static const struct topic {
    const char *name;
    size_t operands;
    json_t *(*ask)(struct question *question, struct mon_error *err);
} topics[] = {
    {"ip", 1, ask_ip}, {"lldp", 1, ask_lldp}, {"counters", 1, ask_counters}, {"trace", 2, ask_trace}};

static const struct topic *find_topic(const struct tool_command_line *line)
{
    for (size_t i = 0; i < MON_COUNT(topics); i++) {
        if (line->operand_count == topics[i].operands && strcmp(line->operands[0], topics[i].name) == 0)
            return &topics[i];
    }
    mon_log_error("expected one of: ip, lldp, counters, trace DST; see --help");
    return NULL;
}

static bool take_text(const char *what, const char *text, char *to, size_t size, struct mon_error *err)
{
    return mon_copy_text(to, size, text) ||
           mon_fail(err, "%s is longer than the limit of %zu bytes", what, size - 1);
}

int inspect_command(int argc, char **argv)
{
    struct question question = {.sport = 49152, .traffic_class = 132, .wait_s = 35};
    const char *backend_name = "hccn";
    const char *device_name = "0";
    bool as_json = false;
    const struct tool_option options[] = {
        {"--backend NAME", "a plugin or protocol number; hccn by default", .text = &backend_name},
        {"--device ID", "a device id, interface or address; 0 by default", .text = &device_name},
        {"--json", "print one JSON object", .flag = &as_json},
        {"--sport PORT", "a trace's source port; 49152 by default", .u32 = &question.sport, .max = 65535},
        {"--tc CLASS", "a trace's class; 132 by default", .u32 = &question.traffic_class, .max = 255},
        {"--wait SECONDS", "how long to listen for LLDP; 35 by default", .u32 = &question.wait_s, .max = 600},
    };
    struct tool_command_line line = {.usage = usage, TOOL_OPTIONS(options), .max_operands = 2};
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    const struct topic *topic = find_topic(&line);
    if (topic == NULL)
        return MON_EXIT_MISUSE;

    struct mon_error err;
    struct backend backend;
    struct rpc_setup setup = {.host = ""};
    struct rpc_device config = {0};
    uint64_t id = 0;
    if (!take_text("DST", line.operands[line.operand_count - 1], question.destination.text,
                   sizeof(question.destination.text), &err) ||
        (!mon_parse_u64(device_name, UINT32_MAX, &id) &&
         !take_text("--device", device_name, config.name, sizeof(config.name), &err)) ||
        !backend_find(backend_name, &backend, &err)) {
        mon_log_error("%s", err.text);
        return MON_EXIT_MISUSE;
    }
    config.id = (uint32_t)id;
    device_init(&question.device, &backend, &setup, &config);
    json_t *answer = device_open(&question.device, &err) ? topic->ask(&question, &err) : NULL;
    device_finish(&question.device);
    if (answer == NULL) {
        mon_log_error("device %s: %s", device_name, err.text);
        return MON_EXIT_BAD;
    }
    print_answer(answer, as_json);
    json_decref(answer);
    return MON_EXIT_GOOD;
}
