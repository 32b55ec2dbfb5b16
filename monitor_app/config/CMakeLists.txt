add_library(monitor_config INTERFACE)
target_include_directories(monitor_config INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(monitor_config INTERFACE monitor_common PkgConfig::JANSSON)
