if(TARGET hcomm_fabric_model)
    hcomm_add_test(test_fabric_model SOURCES test_fabric_model.c LIBS hcomm_fabric_model)
endif()
