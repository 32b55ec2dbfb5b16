find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
    message(NOTICE "Rotation of the monitor's files is left out: it needs zlib")
    return()
endif()
hcomm_add_library(monitor_retention
    SOURCES retention.c retention_compress.c retention_layout.c retention_prune.c retention_read.c
    LIBS monitor_common Threads::Threads)
target_link_libraries(monitor_retention PRIVATE ZLIB::ZLIB)
