hcomm_add_library(monitor_reduce SOURCES counters.c reduce.c LIBS m)

# The agent needs only that.
if(NOT HCOMM_BUILD_CONTROLLER)
    return()
endif()
hcomm_add_library(monitor_analysis
    SOURCES analysis.c causes.c detect_robust.c detect_unmeasured.c incident.c incident_log.c
            localise.c maintenance.c moment.c peers.c settings.c settings_config.c signal_delay.c
            signal_loss.c suspects.c verdict.c
    LIBS monitor_config monitor_reduce monitor_network)
target_link_libraries(monitor_analysis PRIVATE PkgConfig::LAPACKE)
