hcomm_add_test_program(setup_scene SOURCES setup_scene.c LIBS hcomm_nic hcomm_kit)

foreach(scene IN ITEMS shm socket socket_diag template info hccn sim sim_diag)
    hcomm_add_check(setup_faults_${scene} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/walk.sh" ${scene}
                    LABELS faults plain TIMEOUT 600)
endforeach()
# roce and ub wait for the device to send a lost packet again.
foreach(scene IN ITEMS layers roce_diag roce ub)
    hcomm_add_check(setup_faults_${scene} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/walk.sh" ${scene}
                    LABELS faults plain full TIMEOUT 600)
endforeach()
