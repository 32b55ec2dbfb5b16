hcomm_add_library(monitor_network
    SOURCES document.c graph.c parts.c paths.c rails.c topology.c
    LIBS monitor_common hcomm_tool_json)
