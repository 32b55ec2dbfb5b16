hcomm_add_folders(base reduce stage)

hcomm_add_library(hcomm_kit
    SOURCES channel/kit_channel.c channel/kit_endpoint.c channel/kit_export.c channel/kit_notify.c
            channel/kit_reactor.c channel/kit_runtime.c channel/kit_services.c channel/kit_slots.c channel/kit_wait.c
            connect/kit_handshake.c connect/kit_link.c connect/kit_listener.c connect/kit_offer.c connect/kit_socket.c
            diag/diag_batch.c diag/diag_call.c diag/diag_common.c diag/diag_counters.c diag/diag_datagram.c
            diag/diag_lldp.c diag/diag_netif.c diag/diag_ops.c diag/diag_packet.c diag/diag_port.c diag/diag_rounds.c
            diag/diag_udp.c diag/diag_udp_lookup.c diag/diag_udp_probe.c diag/diag_udp_trace.c
            memory/kit_access.c memory/kit_descriptor.c memory/kit_exclusion.c memory/kit_memory.c memory/kit_peer.c
            memory/kit_regions.c memory/kit_tokens.c
            rdma/kit_rdma_channel.c rdma/kit_rdma_device.c rdma/kit_rdma_failure.c rdma/kit_rdma_progress.c
            rdma/kit_rdma_queue.c rdma/kit_rdma_reduce.c rdma/kit_rdma_send.c rdma/kit_rdma_small.c
            rdma/kit_rdma_tokens.c
            stream/kit_stream.c stream/kit_stream_carrier.c stream/kit_stream_receive.c
    LIBS hcomm_kit_base hcomm_kit_reduce Threads::Threads)
# The framework, the tools and the mocks use the private headers. Only include/ is installed.
foreach(folder IN ITEMS channel connect diag memory rdma stream)
    target_include_directories(hcomm_kit PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${folder}>")
endforeach()

# A plugin's table may name any level, so one library has them all.
foreach(name IN ITEMS kit_diag kit_rdma)
    add_library(hcomm_${name} INTERFACE)
    target_link_libraries(hcomm_${name} INTERFACE hcomm_kit)
endforeach()

# Vendors link the kit statically, as HcommNic::kit, HcommNic::kit_rdma and so on.
foreach(name IN ITEMS kit kit_base kit_diag kit_rdma kit_reduce kit_stage)
    add_library(HcommNic::${name} ALIAS hcomm_${name})
    set_target_properties(hcomm_${name} PROPERTIES EXPORT_NAME ${name})
    target_compile_definitions(hcomm_${name} INTERFACE _GNU_SOURCE)
    target_include_directories(hcomm_${name} INTERFACE "$<INSTALL_INTERFACE:include/hcomm-nic/kit>")
    install(TARGETS hcomm_${name} EXPORT HcommNicTargets ARCHIVE DESTINATION lib COMPONENT sdk)
endforeach()
install(DIRECTORY include/ DESTINATION include/hcomm-nic/kit COMPONENT sdk)
