hcomm_add_fuzzer(layer_faults SOURCES fuzz_layer_faults.c LIBS hcomm_layers)
