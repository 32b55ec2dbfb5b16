hcomm_add_check(hcomm_info COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/info.sh")
hcomm_add_check(hcomm_info_hang COMMAND hcomm-info "${HCOMM_TEST_DIR}/mock_plugins/mock_whole.so"
                ENV MOCK_PLUGIN_DOES=hang LABELS full)
set_tests_properties(hcomm_info_hang PROPERTIES PASS_REGULAR_EXPRESSION "REFUSED.*was stopped after 10 s")
