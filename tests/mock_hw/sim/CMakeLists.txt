if(NOT TARGET hcomm_nic_sim)
    return()
endif()

add_library(example_stage MODULE example_stage.c)
target_link_libraries(example_stage PRIVATE hcomm_sdk)
set_target_properties(example_stage PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")

hcomm_add_test(test_sim_diag SOURCES test_sim_diag.c sim_fixture.c LIBS ${CMAKE_DL_LIBS})
hcomm_add_test(test_sim_packets SOURCES test_sim_packets.c sim_fixture.c LIBS hcomm_kit ${CMAKE_DL_LIBS})
hcomm_add_test(test_sim_virtual SOURCES test_sim_virtual.c LIBS hcomm_sim_nic)
hcomm_add_test(test_sim_wire SOURCES test_sim_wire.c LIBS hcomm_sim_nic)
foreach(test test_sim_diag test_sim_packets test_sim_virtual)
    add_dependencies(${test} hcomm_nic_sim example_stage)
endforeach()
hcomm_add_check(sim_command_line COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command_line.sh" "${CMAKE_C_COMPILER}"
                LABELS plain)
