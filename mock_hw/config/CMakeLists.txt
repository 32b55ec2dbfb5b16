hcomm_add_library(hcomm_mock_config SOURCES mock_config.c mock_devices.c mock_node.c
                  LIBS hcomm_kit_base PkgConfig::MOCK_JANSSON)
