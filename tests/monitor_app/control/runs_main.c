#include <stdio.h>

#include "bench.h"
#include "runs.h"

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {{"channels", runs_channels},   {"commands", runs_commands},
                  {"discovery", runs_discovery}, {"failures", runs_failures},
                  {"probing", runs_probing},     {"rare_plugins", runs_rare_plugins},
                  {"output", runs_output},       {"soak", runs_soak}};
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    for (size_t i = 0; argc > 1 && i < MON_COUNT(groups); i++) {
        if (strcmp(argv[1], groups[i].name) == 0)
            return groups[i].run();
    }
    fputs("Usage: test_monitor_runs GROUP [TEST_PATTERN]\n", stderr);
    return 2;
}
