hcomm_add_fuzzer(elf_check SOURCES fuzz_elf_check.c LIBS hcomm_nic_static)
