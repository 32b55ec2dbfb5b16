if(NOT (TARGET monitor_analysis AND TARGET monitor_retention))
    message(NOTICE "The monitor's run directory is left out: it needs the analysis and retention")
    return()
endif()
hcomm_add_library(monitor_rundir
    SOURCES alerts.c manifest.c run_reader.c run_rows.c rundir.c table.c text_buffer.c
    LIBS monitor_analysis monitor_retention)
hcomm_add_library(monitor_replay SOURCES replay.c LIBS monitor_rundir)
