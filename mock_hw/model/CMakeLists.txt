hcomm_add_library(hcomm_fabric_model
                  SOURCES fabric_delay.c fabric_fault_list.c fabric_faults.c fabric_file.c fabric_names.c
                          fabric_route.c fabric_topology.c
                  LIBS hcomm_mock_config m)
install(DIRECTORY examples/ DESTINATION share/hcomm-nic/fabrics COMPONENT runtime)
