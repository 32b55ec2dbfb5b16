# Copy this folder to start a plugin of your own.
cmake_minimum_required(VERSION 3.16)
project(hcomm_nic_template LANGUAGES C)

set(CANN_INCLUDE_DIRS "" CACHE STRING "Build against CANN's headers, in these folders, instead of the SDK's")

find_package(Threads REQUIRED)
add_library(hcomm_nic_template MODULE template.c)
set_target_properties(hcomm_nic_template PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
target_link_libraries(hcomm_nic_template PRIVATE Threads::Threads)

if(CANN_INCLUDE_DIRS)
    # GCC accepts CANN's headers only as C++.
    enable_language(CXX)
    set_source_files_properties(template.c PROPERTIES LANGUAGE CXX)
    target_include_directories(hcomm_nic_template PRIVATE ${CANN_INCLUDE_DIRS})
    return()
endif()

if(NOT TARGET HcommNic::sdk)
    find_package(HcommNic REQUIRED)
endif()
target_link_libraries(hcomm_nic_template PRIVATE HcommNic::sdk)
if(NOT HCOMM_PLUGIN_DIR) # which only hcomm-nic's own tree sets
    enable_testing()
    hcomm_add_conformance_test(hcomm_nic_template)
endif()
