hcomm_add_test(test_kit_core SOURCES test_kit_core.c LIBS hcomm_kit)
