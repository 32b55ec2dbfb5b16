if(NOT TARGET fault-walk)
    return()
endif()

hcomm_add_test_program(setup_scene SOURCES setup_scene.c LIBS hcomm_nic hcomm_kit)

# add_walk(SCENE [full] NEEDS TARGET...)
function(add_walk scene)
    cmake_parse_arguments(ARG "" "" "NEEDS" ${ARGN})
    foreach(target IN LISTS ARG_NEEDS)
        if(NOT TARGET ${target})
            return()
        endif()
    endforeach()
    hcomm_add_check(setup_faults_${scene} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/walk.sh" ${scene}
                    LABELS plain ${ARG_UNPARSED_ARGUMENTS} TIMEOUT 600)
endfunction()

add_walk(shm)
add_walk(socket NEEDS hcomm_nic_socket)
add_walk(socket_diag NEEDS hcomm_nic_socket)
add_walk(template NEEDS hcomm_nic_template)
add_walk(layers NEEDS hcomm_layers)
add_walk(hccn NEEDS hcomm_nic_hccn mock_rping hcomm-mock)
add_walk(sim NEEDS hcomm_nic_sim hcomm-mock)
add_walk(roce_diag NEEDS hcomm_nic_roce hcomm_mock_verbs hcomm-mock)
# These wait for the device to send a lost packet again.
add_walk(roce full NEEDS hcomm_nic_roce hcomm_mock_verbs hcomm-mock)
add_walk(ub full NEEDS hcomm_nic_ub hcomm_mock_urma hcomm-mock)
