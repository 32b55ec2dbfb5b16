#include "fixtures.h"

static char *texts[256];
static size_t text_count;
static char log_text[8192];

struct topology *domains_of(const uint32_t *sizes, uint32_t count)
{
    struct topology *topo = topo_create();
    for (uint32_t d = 0; d < count; d++) {
        char text[TOPO_ADDRESS_SIZE];
        struct mon_error err;
        snprintf(text, sizeof(text), "192.0.2.%u", d + 1);
        topo_add_host(topo, text);
        for (uint32_t i = 0; i < sizes[d]; i++) {
            snprintf(text, sizeof(text), "%u", i);
            uint32_t device = topo_add_device(topo, text);
            snprintf(text, sizeof(text), "10.0.%u.%u", d, i + 1);
            assert_true(topo_set_address(topo, device, text, &err));
            snprintf(text, sizeof(text), "10.9.0.%u", d + 1);
            topo_set_neighbour(topo, device, text, NULL, NULL);
        }
    }
    topo_group(topo);
    return topo;
}

struct exact_run *exact_create(struct topology *topo, enum plan_kind kind)
{
    struct exact_run *run = mon_calloc(1, sizeof(*run));
    run->topo = topo;
    run->plan = plan_build(topo, &(struct plan_options){.kind = kind}, NULL, NULL);
    assert_true(run->plan->tasks.count <= MON_COUNT(run->samples));
    for (size_t i = 0; i < MON_COUNT(run->latency_us); i++)
        run->latency_us[i] = 10;
    return run;
}

void exact_destroy(struct exact_run *run)
{
    plan_destroy(run->plan);
    topo_destroy(run->topo);
    free(run);
}

struct turn exact_turn(struct exact_run *run)
{
    for (uint32_t t = 0; t < run->plan->tasks.count; t++) {
        struct flow flow = run->plan->tasks.items[t];
        double time_us =
            run->latency_us[flow.from] + run->latency_us[flow.to] + (t >= run->plan->l1_count ? 7 : 0);
        run->samples[t] = (struct sample){flow, {100, 100, time_us, time_us, time_us, time_us}, NULL};
    }
    struct turn input = {
        run->turn, 1767322800.5 + (double)run->turn, run->samples, run->plan->tasks.count, NULL, 0};
    run->turn++;
    return input;
}

void exact_set(struct exact_run *run, uint32_t device, uint32_t sent, uint32_t received)
{
    for (struct sample *sample = run->samples; sample < run->samples + run->plan->tasks.count; sample++) {
        if (sample->flow.from == device || sample->flow.to == device) {
            sample->summary.sent = sent;
            sample->summary.received = received;
        }
    }
}

static void keep_line(void *unused, enum mon_log_level level, const char *line)
{
    (void)unused, (void)level;
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof(log_text) - used, "%s\n", line);
}

int fixture_enter(void **state)
{
    log_text[0] = '\0';
    mon_log_redirect(keep_line, NULL);
    return scratch_enter(state);
}

int fixture_leave(void **state)
{
    mon_log_redirect(NULL, NULL);
    while (text_count > 0)
        free(texts[--text_count]);
    return scratch_leave(state);
}

const char *slurp(const char *path)
{
    assert_true(text_count < MON_COUNT(texts));
    texts[text_count] = scratch_read(path);
    return texts[text_count++];
}

const char *logged(void)
{
    return log_text;
}

struct analysis *run_analysis;

struct rundir *start_run(const char *path, const struct topology *topo, const struct rundir_options *options,
                         struct mon_error *err)
{
    analysis_destroy(run_analysis);
    run_analysis = analysis_create(topo, &options->analysis);
    return rundir_create(path, topo, options, err);
}
