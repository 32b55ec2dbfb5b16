hcomm_add_test(test_kit_diag SOURCES test_kit_diag.c LIBS hcomm_kit_diag)
hcomm_add_test(test_kit_backend SOURCES test_kit_backend.c LIBS hcomm_kit_diag)
