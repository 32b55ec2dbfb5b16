/*
 * The analysis of a small cluster. After a byte of settings, every four bytes are one step: a fault, a traced
 * path, a change of plan, an adoption or some turns. The alerts must read back as the incidents that are
 * open.
 */
#include <math.h>
#include <stdlib.h>

#include "run_rows.h"
#include "run_tables.h"

enum {
    DEVICES = 12,
    TASKS = 3 * DEVICES,
    MAX_TURNS = 48,
};

enum step {
    STEP_TURNS,
    STEP_DEVICE,
    STEP_SPINE,
    STEP_TASK,
    STEP_PATH,
    STEP_REPLAN,
    STEP_ADOPT,
    STEPS,
};

struct world {
    struct topology *topo;
    struct analysis *analysis;
    struct sample samples[TASKS];
    uint32_t turn;
    uint32_t open_count;
    struct text_buffer alerts;
};

static void give_address(struct topology *topo, uint32_t device, uint32_t tor)
{
    struct mon_error err;
    topo_set_address(topo, device, (char[]){(char)('a' + device), '\0'}, &err);
    topo_set_neighbour(topo, device, tor < 4 ? (char[]){(char)('A' + tor), '\0'} : NULL, NULL, NULL);
}

static uint32_t spine_of(struct flow flow)
{
    return (flow.from + flow.sport) % 2;
}

/* @damage silences, replaces or cuts off hops. */
static void trace(struct world *world, struct flow flow, enum path_direction way, uint8_t damage)
{
    uint32_t from = way == PATH_REQUEST ? flow.from : flow.to;
    uint32_t to = way == PATH_REQUEST ? flow.to : flow.from;
    char up[] = {'1', '.', '1', '.', (char)('0' + from / 4), '.', (char)('0' + 2 * spine_of(flow)), '\0'};
    char down[] = {'1', '.', '1', '.', (char)('0' + to / 4), '.', (char)('1' + 2 * spine_of(flow)), '\0'};
    char other[] = {'1', '.', '1', '.', '0', '.', (char)('0' + damage / 32), '\0'};
    const char *hops[] = {"gateway", up, down, world->topo->devices[to].ip};
    if (damage != 0)
        hops[damage % 4] = damage & 16 ? other : "";
    analysis_set_path(world->analysis, flow, way, hops, 4 - damage / 4 % 4);
}

static struct summary behaviour(uint8_t code)
{
    static const double times_us[] = {10, 14, 40, 1e9, 0, -1, NAN, INFINITY};
    static const uint32_t counts[][2] = {{50, 50}, {50, 49}, {50, 40}, {50, 0},
                                         {0, 0},   {1, 0},   {5, 9},   {UINT32_MAX, 7}};
    double time_us = times_us[code / 8 % 8];
    return (struct summary){
        counts[code % 8][0], counts[code % 8][1], time_us, time_us, time_us * (1 + 3 * (code >> 6)), time_us};
}

static void take_turn(struct world *world)
{
    struct turn input = {world->turn, world->turn, world->samples, TASKS, NULL, 0};
    const struct assessment *result = analysis_step(world->analysis, &input);
    for (uint32_t i = 0; i < result->event_count; i++)
        rows_alert(&world->alerts, result->events[i]);
    world->open_count = result->open_count;
    world->turn++;
}

static void take_step(struct world *world, const uint8_t *bytes)
{
    enum step step = bytes[0] % STEPS;
    struct flow *flow = &world->samples[bytes[1] % TASKS].flow;
    for (uint32_t i = 0; step == STEP_TURNS && i <= bytes[1] % 16U && world->turn < MAX_TURNS; i++)
        take_turn(world);
    for (uint32_t t = 0; t < TASKS; t++) {
        struct flow own = world->samples[t].flow;
        uint32_t devices = bytes[1] | (uint32_t)bytes[2] << 8;
        if ((step == STEP_DEVICE && (devices >> own.from | devices >> own.to) & 1) ||
            (step == STEP_SPINE && own.from / 4 != own.to / 4 && spine_of(own) == bytes[1] % 2U &&
             (bytes[2] >> own.from / 4 | bytes[2] >> own.to / 4) & 1) ||
            (step == STEP_TASK && t == bytes[1] % TASKS))
            world->samples[t].summary = behaviour(bytes[3]);
    }
    if (step == STEP_PATH)
        trace(world, *flow, bytes[2] % 2, bytes[3]);
    if (step == STEP_REPLAN)
        *flow = (struct flow){flow->from, bytes[2] % DEVICES, bytes[3] % 4};
    if (step == STEP_ADOPT) {
        give_address(world->topo, bytes[1] % DEVICES, bytes[2] % 5);
        topo_group(world->topo);
    }
}

static void check_alerts(const struct world *world)
{
    struct incident_list list;
    struct mon_error err;
    if (!run_parse_incidents(fmemopen(world->alerts.bytes, world->alerts.size, "r"), world->topo, &list,
                             &err))
        abort();
    uint32_t open_count = 0;
    for (uint32_t i = 0; i < list.count; i++) {
        open_count += !list.items[i].cleared;
        if (list.items[i].id != i + 1 || list.items[i].suspect_count == 0)
            abort();
    }
    if (open_count != world->open_count)
        abort();
    incident_list_free(&list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t strides[] = {1, 4, 7};
    if (size == 0)
        return 0;
    struct world world = {.topo = topo_create()};
    for (uint32_t d = 0; d < DEVICES; d++) {
        if (d % 2 == 0)
            topo_add_host(world.topo, (char[]){'h', (char)('0' + d / 2), '\0'});
        topo_add_device(world.topo, d % 2 == 0 ? "0" : "1");
        if (d + 1 < DEVICES || (data[0] & 8) == 0)
            give_address(world.topo, d, d / 4);
    }
    topo_group(world.topo);
    struct analysis_settings settings = analysis_default_settings();
    settings.detector = data[0] % 8 == 7 ? DETECTOR_RFC : DETECTOR_ROBUST;
    settings.thresholds.clear_turns = 2;
    settings.windows = &(struct maintenance_window){20, 25, "1.1.0.0"};
    settings.window_count = data[0] >> 4 & 1;
    world.analysis = analysis_create(world.topo, &settings);
    for (uint32_t t = 0; t < TASKS; t++) {
        uint32_t from = t / 3;
        uint32_t to = t % 3 == 0 ? from / 4 * 4 + (from + 1) % 4 : (from + strides[t % 3]) % DEVICES;
        world.samples[t] = (struct sample){{from, to, (uint16_t)(t % 3)}, behaviour(0), NULL};
        for (uint32_t way = PATH_REQUEST; t % 3 != 0 && way + (data[0] >> 6) <= PATH_REPLY; way++)
            trace(&world, world.samples[t].flow, way, 0);
    }
    for (size_t at = 1; at + 4 <= size; at += 4)
        take_step(&world, data + at);
    if (world.alerts.size > 0)
        check_alerts(&world);
    text_free(&world.alerts);
    analysis_destroy(world.analysis);
    topo_destroy(world.topo);
    return 0;
}
