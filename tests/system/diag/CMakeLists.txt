hcomm_add_test_program(test_socket_fabric SOURCES test_socket_fabric.c "${HCOMM_TEST_SUPPORT}/diag_device.c"
                       LIBS ${CMAKE_DL_LIBS})
add_dependencies(test_socket_fabric hcomm_nic_socket)
hcomm_add_check(socket_diag_on_routers LABELS full
                COMMAND "${HCOMM_TEST_SUPPORT}/socket_fabric.sh" $<TARGET_FILE:test_socket_fabric>)

hcomm_add_check(monitor_on_routers LABELS full TIMEOUT 300
                COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_routers.sh")
hcomm_add_check(monitor_on_mock_hccn TIMEOUT 300 COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_mock_hccn.sh")
hcomm_add_check(monitor_on_mock_verbs TIMEOUT 300 COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_mock_verbs.sh")
foreach(case unnumbered bond black_hole spraying lost_uplink)
    hcomm_add_check(monitor_on_routers_${case} LABELS full plain TIMEOUT 300
                    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_built_fabrics.sh" ${case})
endforeach()
hcomm_add_check(monitor_on_moved_cables LABELS full plain TIMEOUT 300
                COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_moved_cables.sh")
hcomm_add_check(monitor_on_rails LABELS full plain COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/monitor_on_rails.sh")
