hcomm_add_library(hcomm_kit
    SOURCES kit_address.c kit_log.c kit_notify.c kit_option.c kit_reactor.c kit_regions.c
    LIBS Threads::Threads)
