if(NOT TARGET hcomm_nic_sim)
    return()
endif()

hcomm_add_test(test_sim_diag SOURCES test_sim_diag.c sim_fixture.c LIBS hcomm_fabric_model ${CMAKE_DL_LIBS})
add_dependencies(test_sim_diag hcomm_nic_sim)
