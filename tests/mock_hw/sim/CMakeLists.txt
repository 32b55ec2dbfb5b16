add_library(example_stage MODULE example_stage.c)
target_link_libraries(example_stage PRIVATE hcomm_sdk)
set_target_properties(example_stage PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")

hcomm_add_test(test_sim_diag SOURCES test_sim_diag.c sim_fixture.c LIBS ${CMAKE_DL_LIBS})
hcomm_add_test(test_sim_packets SOURCES test_sim_packets.c sim_fixture.c LIBS hcomm_kit ${CMAKE_DL_LIBS})
hcomm_add_test(test_sim_virtual SOURCES test_sim_virtual.c LIBS hcomm_sim_nic)
hcomm_add_test(test_sim_wire SOURCES test_sim_wire.c LIBS hcomm_sim_nic -Wl,--wrap=send)
foreach(test test_sim_diag test_sim_packets test_sim_virtual)
    add_dependencies(${test} hcomm_nic_sim example_stage)
endforeach()
hcomm_add_check(sim_command_line COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command_line.sh" "${CMAKE_C_COMPILER}"
                LABELS plain)

hcomm_add_check(sim_dead_spines COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/dead_spines.sh" LABELS plain)

# The strict contract: on a clean fabric and with everything at once, and in the full lane with each alone.
function(sim_check_strictly fabric)
    hcomm_add_check(sim_strict_${fabric} ${ARGN} TIMEOUT 600
                    COMMAND hcomm-mock run --fabric "${CMAKE_CURRENT_SOURCE_DIR}/fabrics/${fabric}.json" --
                            $<TARGET_FILE:hcomm-conform> --protocol 1101 --strict --timeout 60
                            --only "${QUICK_STRICT_RULES}" --profile hixl)
endfunction()

sim_check_strictly(clean LABELS plain)
sim_check_strictly(everything)
foreach(fabric loss credits ecmp source_routing)
    sim_check_strictly(${fabric} LABELS full plain)
endforeach()

hcomm_add_check(transport_sim TIMEOUT 300
                COMMAND hcomm-mock run --fabric "${CMAKE_CURRENT_SOURCE_DIR}/fabrics/loss.json" --
                        $<TARGET_FILE:test_transport> 1101)
