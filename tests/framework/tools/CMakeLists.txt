hcomm_add_check(exports COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/exports.sh" LABELS plain)

hcomm_add_test_program(example SOURCES "${PROJECT_SOURCE_DIR}/docs/example.c" LIBS hcomm_nic)
hcomm_add_check(example COMMAND example)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "^hello\n$")
