hcomm_add_test(test_kit_core SOURCES test_kit_core.c LIBS hcomm_kit)
hcomm_add_test(test_kit_system SOURCES test_kit_system.c LIBS hcomm_kit -Wl,--wrap=clock_gettime,--wrap=ioctl)
hcomm_add_test(test_kit_plugin SOURCES test_kit_plugin.c LIBS hcomm_kit)
