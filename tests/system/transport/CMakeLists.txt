# One body for every transport: test_transport PROTOCOL [ADDRESS [CASE_PATTERN]]. "--large" as the pattern runs
# the cases that move gigabytes.
hcomm_add_test_program(test_transport SOURCES rig.c side.c test_transport.c test_connecting.c test_failures.c
                       test_device_memory.c test_regions.c test_sharing.c LIBS hcomm_nic_static)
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
if(HCOMM_EVERY_PART)
    set(roce "${PROJECT_SOURCE_DIR}/reference_plugins/roce")
    add_library(awkward_plugin MODULE awkward_plugin.c ${roce}/roce_channel.c ${roce}/roce_device.c
                ${roce}/roce_endpoint.c ${roce}/roce_queue.c)
    target_include_directories(awkward_plugin PRIVATE ${roce})
    target_link_libraries(awkward_plugin PRIVATE hcomm_kit PkgConfig::ROCE_VERBS)
    set(run_awkward hcomm-mock run -- $<TARGET_FILE:test_transport> 2001 127.0.0.1)
    set(load_awkward HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:awkward_plugin>)
    hcomm_add_check(transport_awkward COMMAND ${run_awkward} ENV ${load_awkward} LABELS full)
    hcomm_add_check(device_memory COMMAND ${run_awkward} "device_memory*" ENV ${load_awkward})
endif()

# The levels that no reference plugin has: a stream on its own connection, and the third. Public headers only.
foreach(name IN ITEMS own_stream packet)
    add_library(${name}_plugin MODULE ${name}_plugin.c)
    target_link_libraries(${name}_plugin PRIVATE hcomm_kit
                          "-Wl,--version-script=${PROJECT_SOURCE_DIR}/sdk/cmake/plugin_exports.map")
    hcomm_add_check(conform_${name} LABELS full plain TIMEOUT 600
                    COMMAND hcomm-conform $<TARGET_FILE:${name}_plugin> --strict --timeout 60
                            --only "${QUICK_STRICT_RULES}")
endforeach()
hcomm_add_check(transport_own_stream COMMAND test_transport 2002 LABELS full plain
                ENV HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:own_stream_plugin>)
# Overlapping regions, in more orders than the suite tries. Not every case: one needs a post that never waits.
foreach(word IN ITEMS revoked slices)
    hcomm_add_check(transport_packet_${word} COMMAND test_transport 2003 127.0.0.1 "*${word}*" LABELS full plain
                    ENV HCOMM_NIC_PLUGIN_SO=$<TARGET_FILE:packet_plugin>)
endforeach()
