pkg_check_modules(LAYER_TEST_JANSSON REQUIRED IMPORTED_TARGET jansson)

add_library(layer_echo_plugin MODULE echo_plugin.c)
target_link_libraries(layer_echo_plugin PRIVATE hcomm_sdk)
hcomm_add_test(test_layers SOURCES test_layers.c layer_scenes.c LIBS hcomm_nic hcomm_layers PkgConfig::LAYER_TEST_JANSSON
               ENV "HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:layer_echo_plugin>")
add_dependencies(test_layers layer_echo_plugin)
