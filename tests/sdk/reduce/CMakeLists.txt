hcomm_add_test(test_kit_reduce SOURCES test_kit_reduce.c LIBS hcomm_kit_reduce LABELS UT)
