# A copy of this folder builds by itself, on an installed SDK.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.16)
    project(hcomm_nic_socket VERSION 0.1.0 LANGUAGES C)
    find_package(HcommNic REQUIRED)
endif()

option(HCOMM_PLUGIN_SOCKET "Build the socket plugin" ON)
if(NOT HCOMM_PLUGIN_SOCKET)
    return()
endif()

hcomm_add_plugin(socket SOURCES socket_carrier.c socket_plugin.c LIBS HcommNic::kit)
