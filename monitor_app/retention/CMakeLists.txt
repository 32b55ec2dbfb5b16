hcomm_add_library(monitor_retention
    SOURCES retention.c retention_compress.c retention_layout.c retention_prune.c retention_read.c retention_survey.c
    LIBS monitor_common Threads::Threads)
target_link_libraries(monitor_retention PRIVATE ZLIB::ZLIB)
