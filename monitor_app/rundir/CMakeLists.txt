hcomm_add_library(monitor_rundir
    SOURCES alerts.c manifest.c run_reader.c run_rows.c rundir.c table.c text_buffer.c
    LIBS monitor_analysis monitor_retention)
hcomm_add_library(monitor_replay SOURCES replay.c LIBS monitor_rundir)
