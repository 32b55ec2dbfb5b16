add_library(hcomm_sdk INTERFACE)
add_library(HcommNic::sdk ALIAS hcomm_sdk)
set_target_properties(hcomm_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(hcomm_sdk INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:include/hcomm-nic>")
install(TARGETS hcomm_sdk EXPORT HcommNicTargets)
install(DIRECTORY include/ DESTINATION include/hcomm-nic COMPONENT sdk)

add_subdirectory(abi)
add_subdirectory(kit)
add_subdirectory(tools)

# The template is built here so that it keeps working, and ships as source: its protocol is left to vendors.
# Inside another project it is left out, as that project may have started from a copy of it.
if(HCOMM_TOP_LEVEL)
    add_subdirectory(template)
    hcomm_strict(hcomm_nic_template)
    set_target_properties(hcomm_nic_template PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/template")
endif()
install(DIRECTORY starter template DESTINATION share/hcomm-nic COMPONENT sdk)
