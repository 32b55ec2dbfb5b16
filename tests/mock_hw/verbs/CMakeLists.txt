if(NOT TARGET hcomm_mock_verbs)
    return()
endif()

hcomm_add_check(mock_verbs_debian_tools COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/debian_tools.sh" LABELS plain)
hcomm_add_test(test_mock_verbs SOURCES test_verbs_data.c test_verbs_faults.c test_verbs_rules.c verbs_rig.c
               LIBS hcomm_mock_verbs)
