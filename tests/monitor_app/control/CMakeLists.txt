hcomm_add_test(t1_config SOURCES t1_config.c LIBS monitor_config LABELS UT)
hcomm_add_test(test_rpc SOURCES test_rpc.c LIBS monitor_rpc)
hcomm_add_check(test_rpc_slow COMMAND test_rpc --slow LABELS full)

if(NOT HCOMM_EVERY_PART)
    return()
endif()
add_library(quirky_plugin MODULE quirky_plugin.c)
target_link_libraries(quirky_plugin PRIVATE hcomm_sdk ${CMAKE_DL_LIBS})
set_target_properties(quirky_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")

hcomm_add_test(test_agent_limits SOURCES test_agent_limits.c LIBS monitor_agent
    ENV "HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:hcomm_nic_sim>:$<TARGET_FILE:hcomm_nic_template>")
add_dependencies(test_agent_limits hcomm_nic_sim hcomm_nic_template)

hcomm_add_test_program(test_monitor_runs
    SOURCES bench.c records.c runs_channels.c runs_commands.c runs_discovery.c runs_failures.c runs_main.c
            runs_output.c runs_probing.c runs_soak.c
    LIBS monitor_controller)
target_compile_definitions(test_monitor_runs PRIVATE TEMPLATE_PLUGIN="$<TARGET_FILE:hcomm_nic_template>")
add_dependencies(test_monitor_runs hcomm-monitor rpc_host probe_topo probe_controller hcomm_nic_sim
                 hcomm_nic_template quirky_plugin)
foreach(group IN ITEMS channels commands discovery failures output probing)
    hcomm_add_check(monitor_${group} COMMAND test_monitor_runs ${group} TIMEOUT 300)
endforeach()
add_dependencies(test_monitor_runs hcomm_nic_socket)
hcomm_add_check(monitor_soak COMMAND test_monitor_runs soak LABELS full TIMEOUT 600)
add_dependencies(test_monitor_runs hcomm_nic_ub hcomm_mock_urma)
target_compile_definitions(test_monitor_runs PRIVATE UB_PLUGIN="$<TARGET_FILE:hcomm_nic_ub>")
add_dependencies(test_monitor_runs conform_specimen)
target_compile_definitions(test_monitor_runs PRIVATE SPECIMEN_PLUGIN="$<TARGET_FILE:conform_specimen>")
hcomm_add_check(monitor_rare_plugins COMMAND test_monitor_runs rare_plugins LABELS full TIMEOUT 600)
