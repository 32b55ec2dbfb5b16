hcomm_add_fuzzer(rpc_key SOURCES fuzz_rpc_key.c LIBS monitor_rpc)
