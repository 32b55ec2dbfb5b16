# A copy of this folder builds by itself, on an installed SDK.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.16)
    project(hcomm_nic_ub VERSION 0.1.0 LANGUAGES C)
    find_package(HcommNic REQUIRED)
endif()

option(HCOMM_PLUGIN_UB "Build the UB plugin" ON)
if(NOT HCOMM_PLUGIN_UB)
    return()
endif()

# liburma is loaded at run time, so only its headers matter here. -DHCOMM_URMA_INCLUDE_DIR=DIR names them.
find_path(HCOMM_URMA_INCLUDE_DIR urma_api.h PATH_SUFFIXES ub/umdk/urma DOC "The vendor's URMA headers")
if(HCOMM_URMA_INCLUDE_DIR)
    include(CheckStructHasMember)
    set(CMAKE_REQUIRED_INCLUDES "${HCOMM_URMA_INCLUDE_DIR}")
    unset(UB_HAS_PRIORITY_INFO CACHE)
    check_struct_has_member(urma_device_cap_t priority_info urma_api.h UB_HAS_PRIORITY_INFO)
    if(NOT UB_HAS_PRIORITY_INFO)
        hcomm_leave_out("The ub plugin"
            "the headers of UMDK 26.06, and those in ${HCOMM_URMA_INCLUDE_DIR} lack priority_info" HCOMM_PLUGIN_UB)
        return()
    endif()
    set(urma_headers "${HCOMM_URMA_INCLUDE_DIR}")
else()
    message(NOTICE "The ub plugin is built for the mock only: for hardware, install UMDK's URMA headers.")
    set(urma_headers "${CMAKE_CURRENT_SOURCE_DIR}/urma")
endif()

hcomm_add_plugin(ub
    SOURCES ub_channel.c ub_device.c ub_endpoint.c ub_library.c ub_plugin.c ub_queue.c
    LIBS HcommNic::kit_rdma ${CMAKE_DL_LIBS})
if(HCOMM_URMA_INCLUDE_DIR)
    target_include_directories(hcomm_nic_ub SYSTEM PRIVATE "${urma_headers}")
else()
    target_include_directories(hcomm_nic_ub PRIVATE "${urma_headers}")
endif()
