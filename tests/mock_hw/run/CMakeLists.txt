hcomm_add_test(test_fabric_file SOURCES test_fabric_file.c LIBS hcomm_mock_check)
hcomm_add_check(mock_command_line COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command_line.sh")
