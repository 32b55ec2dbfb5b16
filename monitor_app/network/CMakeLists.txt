hcomm_add_library(monitor_network
    SOURCES document.c fabric_graph.c paths.c topology.c
    LIBS monitor_common hcomm_tool_json)
