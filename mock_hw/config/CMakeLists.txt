hcomm_add_library(hcomm_mock_config SOURCES mock_config.c mock_devices.c mock_profiles.c LIBS hcomm_tool_json)
