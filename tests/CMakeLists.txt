pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

option(HCOMM_TEST_FAULTS "Run the tests that fail each call in turn (needs glibc 2.35)" ON)

# Tests depend on options, and never on whether a target exists: only a choice can leave one out.
if(NOT HCOMM_BUILD_PLUGINS)
    set(HCOMM_PLUGIN_HCCN OFF)
    set(HCOMM_PLUGIN_OFI OFF)
    set(HCOMM_PLUGIN_SOCKET OFF)
endif()
set(HCOMM_EVERY_PART ON)
foreach(part IN ITEMS BUILD_PLUGINS BUILD_MOCKS BUILD_MONITOR BUILD_CONTROLLER BUILD_LAYERS MOCK_VERBS
                      PLUGIN_HCCN PLUGIN_ROCE PLUGIN_SIM PLUGIN_SOCKET PLUGIN_UB)
    if(HCOMM_EVERY_PART AND NOT HCOMM_${part})
        message(NOTICE "HCOMM_${part} is off, so the tests that need every part are left out.")
        set(HCOMM_EVERY_PART OFF)
    endif()
endforeach()

set(HCOMM_TEST_DIR "${PROJECT_BINARY_DIR}/tests")
set(HCOMM_TEST_SUPPORT "${CMAKE_CURRENT_SOURCE_DIR}/support")

# hcomm_add_check(NAME COMMAND ... [LABELS ...] [ENV ...] [TIMEOUT SECONDS]): any command as a test.
# Labels: "full" runs only under `./run.sh test --full`; "plain" is left out of sanitizer builds, for
# tests that load our libraries into programs which were built without the sanitizer; "faults" uses
# fault-walk.
function(hcomm_add_check name)
    cmake_parse_arguments(ARG "" "TIMEOUT" "COMMAND;LABELS;ENV" ${ARGN})
    if((HCOMM_SANITIZE AND "plain" IN_LIST ARG_LABELS) OR (NOT HCOMM_TEST_FAULTS AND "faults" IN_LIST ARG_LABELS))
        return()
    endif()
    if(NOT ARG_TIMEOUT)
        set(ARG_TIMEOUT 120)
    endif()
    add_test(NAME ${name} COMMAND ${ARG_COMMAND})
    set(environment "HCOMM_BUILD_DIR=${PROJECT_BINARY_DIR}" "HCOMM_SOURCE_DIR=${PROJECT_SOURCE_DIR}" ${ARG_ENV})
    set_tests_properties(${name} PROPERTIES TIMEOUT ${ARG_TIMEOUT} LABELS "${ARG_LABELS}"
                         ENVIRONMENT "${environment}")
endfunction()

# hcomm_add_test_program(TARGET SOURCES ... [LIBS ...]): a CMocka program in build/tests, not yet a test.
function(hcomm_add_test_program target)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBS" ${ARGN})
    add_executable(${target} ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE hcomm_sdk test_support Threads::Threads m ${ARG_LIBS})
    target_compile_definitions(${target} PRIVATE HCOMM_BUILD_DIR="${PROJECT_BINARY_DIR}"
                               HCOMM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_compile_options(${target} PRIVATE -O1)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")
endfunction()

# hcomm_add_test(NAME SOURCES ... [LIBS ...] [LABELS ...] [ENV ...] [TIMEOUT SECONDS]): both of the above.
function(hcomm_add_test name)
    cmake_parse_arguments(ARG "" "TIMEOUT" "SOURCES;LIBS;LABELS;ENV" ${ARGN})
    hcomm_add_test_program(${name} SOURCES ${ARG_SOURCES} LIBS ${ARG_LIBS})
    hcomm_add_check(${name} COMMAND ${name} LABELS ${ARG_LABELS} ENV ${ARG_ENV} TIMEOUT ${ARG_TIMEOUT})
endfunction()

# For a test and a fuzzer.
hcomm_add_library(hcomm_hccn_parse SOURCES ../reference_plugins/hccn/hccn_parse.c LIBS hcomm_kit)
target_include_directories(hcomm_hccn_parse PUBLIC ../reference_plugins/hccn)

hcomm_add_folders(
    support conformance framework fuzz reference_plugins sdk system
    IF HCOMM_BUILD_MONITOR monitor_app
    IF HCOMM_EVERY_PART bench mock_hw)
