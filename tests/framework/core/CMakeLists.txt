function(add_mock_plugin name)
    add_library(${name} MODULE mock_plugin.c)
    target_link_libraries(${name} PRIVATE hcomm_sdk)
    target_compile_definitions(${name} PRIVATE ${ARGN})
    set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}/mock_plugins")
endfunction()
add_mock_plugin(mock_whole)
add_mock_plugin(mock_no_channel HcommNicPluginCreateChannel=misspelt)
add_mock_plugin(mock_needs_library)

# Built where the loader does not look, so it is missing when the plugin is opened.
add_library(mock_absent SHARED mock_plugin.c)
target_link_libraries(mock_absent PRIVATE hcomm_sdk)
target_link_libraries(mock_needs_library PRIVATE -Wl,--no-as-needed mock_absent)
set_target_properties(mock_needs_library PROPERTIES SKIP_BUILD_RPATH ON)

hcomm_add_test(test_framework SOURCES harness.c test_loader.c test_objects.c
               LIBS hcomm_nic hcomm_abi ${CMAKE_DL_LIBS})
add_dependencies(test_framework mock_whole mock_no_channel mock_needs_library)

hcomm_add_check(plugin_search COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/search.sh" "${CMAKE_C_COMPILER}" LABELS plain)
if(HCOMM_EVERY_PART)
    hcomm_add_check(plugin_search_privileged COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/search.sh" "${CMAKE_C_COMPILER}"
                    privileged LABELS full plain)
endif()
