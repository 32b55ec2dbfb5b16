set(mocks "${HCOMM_LIB_DIR}/hcomm_mock")

# hcomm_add_diag_test(PLUGIN [LIBS ...] [NEEDS TARGET...] [ENV ...])
function(hcomm_add_diag_test plugin)
    cmake_parse_arguments(ARG "" "" "LIBS;NEEDS;ENV" ${ARGN})
    hcomm_add_test(test_${plugin}_diag SOURCES test_${plugin}_diag.c "${HCOMM_TEST_SUPPORT}/diag_device.c"
                   LIBS ${CMAKE_DL_LIBS} ${ARG_LIBS} ENV ${ARG_ENV})
    add_dependencies(test_${plugin}_diag hcomm_nic_${plugin} ${ARG_NEEDS})
endfunction()

hcomm_add_test(test_hccn_parse SOURCES test_hccn_parse.c LIBS hcomm_hccn_parse)
if(NOT HCOMM_EVERY_PART)
    return()
endif()
hcomm_add_diag_test(hccn LIBS hcomm_kit hcomm_mock_npu NEEDS mock_hccn_tool mock_rping ENV "LD_LIBRARY_PATH=${mocks}")
hcomm_add_diag_test(socket LIBS hcomm_kit_diag)
hcomm_add_diag_test(roce LIBS hcomm_kit PkgConfig::ROCE_VERBS NEEDS hcomm_mock_verbs ENV "LD_LIBRARY_PATH=${mocks}")
target_include_directories(test_roce_diag PRIVATE "${PROJECT_SOURCE_DIR}/reference_plugins/roce")
