hcomm_add_library(monitor_demo SOURCES demo.c LIBS monitor_controller)
