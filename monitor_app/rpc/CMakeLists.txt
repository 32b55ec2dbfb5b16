hcomm_add_library(monitor_rpc
    SOURCES rpc_address.c rpc_client.c rpc_key.c rpc_link.c rpc_loop.c rpc_message.c rpc_server.c rpc_tls.c
    LIBS monitor_common monitor_reduce PkgConfig::LIBEVENT PkgConfig::OPENSSL)
