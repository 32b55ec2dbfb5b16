hcomm_add_fuzzer(rpc_message SOURCES fuzz_rpc_message.c LIBS monitor_rpc)
