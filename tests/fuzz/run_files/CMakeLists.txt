hcomm_add_fuzzer(run_files SOURCES fuzz_run_files.c LIBS monitor_record)
