hcomm_add_library(monitor_controller
    SOURCES cluster.c inventory.c probe.c probe_command.c stored.c topo_command.c tracer.c measure.c upkeep.c
    LIBS monitor_config monitor_plan monitor_report monitor_rpc monitor_record monitor_serve)
