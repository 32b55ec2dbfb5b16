hcomm_add_test(test_urma_layout SOURCES test_urma_layout.c LABELS UT)
target_include_directories(test_urma_layout PRIVATE "${PROJECT_SOURCE_DIR}/reference_plugins/ub/urma")
