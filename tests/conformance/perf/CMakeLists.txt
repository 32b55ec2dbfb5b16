hcomm_add_check(hcomm_perf COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/perf.sh")
if(HCOMM_PLUGIN_SOCKET)
    hcomm_add_check(serve_listeners COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/listeners.sh")
endif()

add_library(altered_template MODULE altered_template.c)
target_link_libraries(altered_template PRIVATE hcomm_sdk ${CMAKE_DL_LIBS})
target_compile_definitions(altered_template PRIVATE TEMPLATE="$<TARGET_FILE:hcomm_nic_template>")
set_target_properties(altered_template PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")
