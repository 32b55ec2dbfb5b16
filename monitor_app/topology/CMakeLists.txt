hcomm_add_library(monitor_topology
    SOURCES document.c fabric_graph.c paths.c topo_flows.c topo_read.c topo_write.c topology.c
    LIBS monitor_common hcomm_tool_json)
