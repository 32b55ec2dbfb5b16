hcomm_add_check(hcomm_perf COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/perf.sh")

add_library(perf_lossy MODULE lossy_plugin.c)
target_link_libraries(perf_lossy PRIVATE hcomm_sdk ${CMAKE_DL_LIBS})
target_compile_definitions(perf_lossy PRIVATE TEMPLATE="$<TARGET_FILE:hcomm_nic_template>")
set_target_properties(perf_lossy PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")
