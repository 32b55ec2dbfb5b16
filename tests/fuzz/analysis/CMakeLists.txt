hcomm_add_fuzzer(analysis SOURCES fuzz_analysis.c LIBS monitor_record RUNS 300)
