option(HCOMM_PLUGIN_SIM "Build the simulated NIC" ON)
if(NOT HCOMM_PLUGIN_SIM OR NOT TARGET hcomm_fabric_model OR NOT TARGET hcomm_kit_diag)
    return()
endif()

hcomm_add_plugin(sim SOURCES sim_diag.c sim_plugin.c sim_world.c
                 LIBS hcomm_fabric_model hcomm_kit hcomm_kit_diag)
