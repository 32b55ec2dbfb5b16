hcomm_add_library(monitor_retention
    SOURCES retention.c retention_compress.c retention_layout.c retention_prune.c retention_read.c retention_survey.c
    LIBS monitor_common Threads::Threads)
target_link_libraries(monitor_retention PRIVATE ZLIB::ZLIB)
hcomm_add_library(monitor_record
    SOURCES alerts.c manifest.c run_reader.c run_rows.c rundir.c table.c text_buffer.c
    LIBS monitor_analysis monitor_retention)
hcomm_add_library(monitor_replay SOURCES replay.c LIBS monitor_record)
