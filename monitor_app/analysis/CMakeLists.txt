hcomm_add_library(monitor_reduce SOURCES counters.c reduce.c LIBS m)
