hcomm_add_library(hcomm_mock_check SOURCES check_fabric.c LIBS hcomm_mock_config hcomm_mock_npu)
hcomm_add_program(hcomm-mock COMPONENT runtime SOURCES hcomm_mock.c LIBS hcomm_mock_check hcomm_tool_options)
add_dependencies(hcomm-mock hcomm_mock_host)
