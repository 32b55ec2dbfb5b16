if(PKG_CONFIG_FOUND)
    pkg_check_modules(MOCK_JANSSON IMPORTED_TARGET GLOBAL jansson)
endif()
if(NOT MOCK_JANSSON_FOUND)
    message(NOTICE "The mock hardware is left out: it needs jansson (libjansson-dev).")
    return()
endif()

hcomm_add_library(hcomm_mock_config SOURCES mock_config.c mock_devices.c mock_node.c LIBS PkgConfig::MOCK_JANSSON)
