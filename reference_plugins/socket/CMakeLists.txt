option(HCOMM_PLUGIN_SOCKET "Build the socket plugin" ON)
if(NOT HCOMM_PLUGIN_SOCKET)
    return()
endif()

add_subdirectory(diag)
hcomm_add_plugin(socket SOURCES socket_carrier.c socket_plugin.c LIBS hcomm_kit hcomm_socket_diag)
