hcomm_add_library(hcomm_kit
    SOURCES kit_access.c kit_channel.c kit_descriptor.c kit_endpoint.c kit_exclusion.c kit_handshake.c kit_link.c
            kit_listener.c kit_lock.c kit_memory.c kit_notify.c kit_offer.c kit_peer.c
            kit_reactor.c kit_regions.c kit_slots.c kit_socket.c kit_stream.c kit_stream_receive.c
            kit_tokens.c kit_wait.c
    LIBS hcomm_kit_base hcomm_kit_reduce Threads::Threads)
