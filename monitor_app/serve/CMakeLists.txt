hcomm_add_library(monitor_serve
    SOURCES watch.c watch_check.c watch_http.c watch_metrics.c watch_view.c
    LIBS monitor_config monitor_retention monitor_rpc monitor_record
         PkgConfig::LIBEVENT_HTTP PkgConfig::LIBEVENT Threads::Threads)
