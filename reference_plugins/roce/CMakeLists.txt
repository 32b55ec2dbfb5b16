# A copy of this folder builds by itself, on an installed SDK.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.16)
    project(hcomm_nic_roce VERSION 0.1.0 LANGUAGES C)
    find_package(HcommNic REQUIRED)
    find_package(PkgConfig)
endif()

option(HCOMM_PLUGIN_ROCE "Build the RoCE plugin (needs libibverbs)" ON)
if(NOT HCOMM_PLUGIN_ROCE)
    return()
endif()

# libibverbs 1.11 (rdma-core 32) is the first that tells a GID's RoCE version.
if(PKG_CONFIG_FOUND)
    pkg_check_modules(ROCE_VERBS QUIET IMPORTED_TARGET GLOBAL libibverbs>=1.11)
endif()
if(NOT ROCE_VERBS_FOUND)
    hcomm_leave_out("The roce plugin" "pkg-config and the headers of rdma-core 32 or later (libibverbs-dev)"
                    HCOMM_PLUGIN_ROCE)
    return()
endif()

hcomm_add_plugin(roce
    SOURCES roce_channel.c roce_device.c roce_diag.c roce_endpoint.c roce_plugin.c roce_queue.c roce_ud.c
    LIBS HcommNic::kit_rdma PkgConfig::ROCE_VERBS)
