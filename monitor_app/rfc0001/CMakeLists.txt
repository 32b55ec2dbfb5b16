# What RFC 0001 prescribes. Each piece is built into the library whose step it serves.
target_sources(monitor_network PRIVATE topo_flows.c topo_read.c topo_write.c)
target_sources(monitor_plan PRIVATE plan_rfc.c)
target_sources(monitor_analysis PRIVATE detect_rfc.c link_values.c solver.c)
target_sources(monitor_record PRIVATE rfc_rows.c)
target_include_directories(monitor_network PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
