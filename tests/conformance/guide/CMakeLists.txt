if(TARGET hcomm-conform AND TARGET hcomm-perf AND TARGET hcomm-mock)
    hcomm_add_check(write_a_plugin COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/follow_guide.sh" LABELS plain TIMEOUT 300)
endif()
