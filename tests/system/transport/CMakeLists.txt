# One body for every transport: test_transport PROTOCOL [ADDRESS [CASE_PATTERN]]. "--large" as the pattern runs
# the cases that move gigabytes.
hcomm_add_test_program(test_transport SOURCES rig.c side.c test_transport.c test_connecting.c test_failures.c
                       test_regions.c test_sharing.c LIBS hcomm_nic_static)
hcomm_add_check(transport_shm COMMAND test_transport 2)
hcomm_add_check(transport_shm_large COMMAND test_transport 2 127.0.0.1 --large LABELS full TIMEOUT 600)
set_tests_properties(transport_shm_large PROPERTIES RESOURCE_LOCK much_memory)
if(HCOMM_PLUGIN_SOCKET)
    add_dependencies(test_transport hcomm_nic_socket)
    hcomm_add_check(transport_socket COMMAND test_transport 1100)
    hcomm_add_check(transport_socket_ipv6 COMMAND test_transport 1100 ::1 "*_with_guards" LABELS full)
    hcomm_add_check(transport_socket_large COMMAND test_transport 1100 127.0.0.1 --large LABELS full TIMEOUT 600)
    set_tests_properties(transport_socket_large PROPERTIES RESOURCE_LOCK much_memory)

    hcomm_add_test(test_transport_limits SOURCES side.c test_transport_limits.c LIBS hcomm_nic_static)
    add_dependencies(test_transport_limits hcomm_nic_socket)
    hcomm_add_check(transport_limits_slow COMMAND test_transport_limits --slow LABELS full plain)
endif()
