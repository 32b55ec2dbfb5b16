hcomm_add_library(monitor_watch
    SOURCES watch.c watch_check.c watch_http.c watch_metrics.c watch_view.c
    LIBS monitor_config monitor_retention monitor_rpc monitor_rundir
         PkgConfig::LIBEVENT_HTTP PkgConfig::LIBEVENT Threads::Threads)
