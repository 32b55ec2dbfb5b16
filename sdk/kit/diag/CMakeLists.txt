hcomm_add_library(hcomm_kit_diag
    SOURCES diag_batch.c diag_call.c diag_common.c diag_counters.c diag_ip.c diag_lldp.c diag_netif.c diag_packet.c
            diag_port.c diag_udp.c diag_udp_lookup.c diag_udp_probe.c diag_udp_trace.c
    LIBS hcomm_kit Threads::Threads)
