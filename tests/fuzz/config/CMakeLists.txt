hcomm_add_fuzzer(config SOURCES fuzz_config.c LIBS monitor_config)
