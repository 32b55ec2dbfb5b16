#include "fixtures.h"

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {
        {"T2_topology", run_topology},   {"T3_plan", run_plan},
        {"T4_reduction", run_reduce},    {"T5_solving", run_solver},
        {"T6_counters", run_counters},   {"rfc_detector", run_rfc_detector},
        {"robust_detector", run_robust}, {"analysis_settings", run_settings},
        {"rundir", run_rundir},          {"replay", run_replay},
        {"analysis_limits", run_limits},
    };
    int failures = 0;
    bool ran = false;
    for (size_t i = 0; i < MON_COUNT(groups); i++) {
        if (argc < 2 || strcmp(argv[1], groups[i].name) == 0) {
            failures += groups[i].run();
            ran = true;
        }
    }
    return failures > 0 || !ran;
}
