# A copy of this folder builds by itself, on an installed SDK.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.16)
    project(hcomm_nic_ofi VERSION 0.1.0 LANGUAGES C)
    find_package(HcommNic REQUIRED)
    find_package(PkgConfig)
endif()

option(HCOMM_PLUGIN_OFI "Build the libfabric plugin (needs libfabric's headers)" ON)
if(NOT HCOMM_PLUGIN_OFI)
    return()
endif()

if(PKG_CONFIG_FOUND)
    pkg_check_modules(OFI_FABRIC QUIET libfabric>=1.9)
endif()
if(NOT OFI_FABRIC_FOUND)
    hcomm_leave_out("The ofi plugin" "pkg-config and the headers of libfabric 1.9 or later (libfabric-dev)"
                    HCOMM_PLUGIN_OFI)
    return()
endif()

# Only the headers: ofi_library.c loads the library, at the first endpoint.
hcomm_add_plugin(ofi
    SOURCES ofi_channel.c ofi_descriptors.c ofi_library.c ofi_memory.c ofi_plugin.c ofi_provider.c ofi_queue.c
    LIBS HcommNic::kit ${CMAKE_DL_LIBS})
target_include_directories(hcomm_nic_ofi SYSTEM PRIVATE ${OFI_FABRIC_INCLUDE_DIRS})
target_compile_definitions(hcomm_nic_ofi PRIVATE _GNU_SOURCE)
# libfabric stays loaded, and calls into ofi_descriptors.c.
target_link_options(hcomm_nic_ofi PRIVATE -Wl,-z,nodelete)
