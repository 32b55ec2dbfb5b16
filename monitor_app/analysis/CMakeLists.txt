hcomm_add_library(monitor_reduce SOURCES counters.c reduce.c LIBS m)

# The agent needs only that.
if(NOT HCOMM_BUILD_CONTROLLER)
    return()
endif()
hcomm_add_library(monitor_analysis
    SOURCES absences.c analysis.c delay.c diagnosis.c incident.c incident_log.c infer.c loss.c maintenance.c moment.c
            moves.c settings.c settings_config.c suspects.c verdict.c
    LIBS monitor_config monitor_reduce monitor_network)
target_link_libraries(monitor_analysis PRIVATE PkgConfig::LAPACKE)
