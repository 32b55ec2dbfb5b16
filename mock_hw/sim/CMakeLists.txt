# The NIC itself, which the plugin runs by the real clock and hcomm-sim by a virtual one.
hcomm_add_library(hcomm_sim_nic SOURCES sim_flow.c sim_nic.c sim_settings.c sim_virtual.c sim_wire.c
                  LIBS hcomm_fabric_model hcomm_kit_stage)
hcomm_add_program(hcomm-sim COMPONENT runtime SOURCES sim_main.c LIBS hcomm_sim_nic hcomm_tool_options)
hcomm_add_plugin(sim SOURCES sim_channel.c sim_diag.c sim_plugin.c sim_port.c sim_sharing.c sim_world.c
                 LIBS hcomm_sim_nic hcomm_kit_diag hcomm_kit_reduce)
foreach(target hcomm-sim hcomm_nic_sim)
    add_dependencies(${target} hcomm_stage_credits hcomm_stage_ecmp hcomm_stage_source_routing)
endforeach()
