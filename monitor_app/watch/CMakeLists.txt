pkg_check_modules(LIBEVENT_HTTP QUIET IMPORTED_TARGET GLOBAL libevent_extra)
if(NOT (LIBEVENT_HTTP_FOUND AND TARGET monitor_retention AND TARGET monitor_rundir))
    message(NOTICE "The monitor's terminal view and metrics are left out: they need the run directory and libevent's HTTP")
    return()
endif()
hcomm_add_library(monitor_watch
    SOURCES watch.c watch_check.c watch_http.c watch_metrics.c watch_view.c
    LIBS monitor_config monitor_retention monitor_rundir PkgConfig::LIBEVENT_HTTP PkgConfig::LIBEVENT Threads::Threads)
