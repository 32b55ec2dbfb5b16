if(NOT TARGET hcomm_mock_verbs)
    return()
endif()

hcomm_add_check(mock_verbs_debian_tools COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/debian_tools.sh" LABELS plain)
