hcomm_add_library(hcomm_abi SOURCES abi_names.c abi_rules.c abi_slots.c)
