# The injector replaces malloc, so it cannot share a process with a sanitizer: label its users "plain".
if(HCOMM_SANITIZE)
    return()
endif()

include(CheckFunctionExists)
check_function_exists(_dl_find_object HAVE_DL_FIND_OBJECT)
if(NOT HAVE_DL_FIND_OBJECT)
    hcomm_leave_out(fault-walk "glibc 2.35" HCOMM_TEST_FAULTS)
endif()

add_library(fault_injector MODULE fault_calls.c fault_sites.c)
target_link_libraries(fault_injector PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(fault_injector PRIVATE -fno-builtin)
set_target_properties(fault_injector PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")

hcomm_add_test_program(fault-walk SOURCES fault_walk.c)
add_dependencies(fault-walk fault_injector)

hcomm_add_test_program(fault_specimen SOURCES specimen.c)
hcomm_add_check(fault_walk_verdicts COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/verdicts.sh" LABELS plain)
