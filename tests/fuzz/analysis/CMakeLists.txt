hcomm_add_fuzzer(analysis SOURCES fuzz_analysis.c LIBS monitor_rundir RUNS 300)
