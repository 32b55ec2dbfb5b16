hcomm_add_library(hcomm_mock_npu SOURCES npu_host.c LIBS hcomm_fabric_model)
target_include_directories(hcomm_mock_npu PUBLIC "${PROJECT_SOURCE_DIR}/reference_plugins/hccn")

add_executable(mock_hccn_tool npu_tool.c "${HCOMM_PROGRAM_START}")
add_library(mock_ascendcl SHARED npu_runtime.c)
add_library(mock_rping SHARED npu_rping.c)
target_link_libraries(mock_rping PRIVATE mock_ascendcl Threads::Threads)
set_target_properties(mock_hccn_tool PROPERTIES OUTPUT_NAME hccn_tool)
set_target_properties(mock_ascendcl PROPERTIES OUTPUT_NAME ascendcl)
set_target_properties(mock_rping PROPERTIES OUTPUT_NAME hccl_plf INSTALL_RPATH "$ORIGIN")

foreach(target mock_hccn_tool mock_ascendcl mock_rping)
    target_link_libraries(${target} PRIVATE hcomm_mock_npu)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${HCOMM_LIB_DIR}/hcomm_mock/bin"
                          LIBRARY_OUTPUT_DIRECTORY "${HCOMM_LIB_DIR}/hcomm_mock")
    hcomm_strict(${target})
    install(TARGETS ${target} RUNTIME DESTINATION lib/hcomm_mock/bin COMPONENT runtime
            LIBRARY DESTINATION lib/hcomm_mock COMPONENT runtime)
endforeach()
