add_library(hcomm_sdk INTERFACE)
add_library(HcommNic::sdk ALIAS hcomm_sdk)
set_target_properties(hcomm_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(hcomm_sdk INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:include/hcomm-nic>")
install(DIRECTORY include/ DESTINATION include/hcomm-nic COMPONENT sdk)

add_subdirectory(kit)
