hcomm_add_fuzzer(settings SOURCES fuzz_settings.c LIBS hcomm_layers hcomm_nic_static)
