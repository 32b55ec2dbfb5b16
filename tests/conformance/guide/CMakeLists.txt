hcomm_add_check(write_a_plugin COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/follow_guide.sh" LABELS full plain TIMEOUT 600)
