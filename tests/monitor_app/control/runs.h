/* The groups of test_monitor_runs. Each returns its number of failures. */
#ifndef TESTS_RUNS_H
#define TESTS_RUNS_H

int runs_channels(void);
int runs_commands(void);
int runs_discovery(void);
int runs_failures(void);
int runs_output(void);
int runs_probing(void);
int runs_rare_plugins(void);
int runs_soak(void);

#endif
