add_library(hcomm_sdk INTERFACE)
add_library(HcommNic::sdk ALIAS hcomm_sdk)
set_target_properties(hcomm_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(hcomm_sdk INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:include/hcomm-nic>")
install(DIRECTORY include/ DESTINATION include/hcomm-nic COMPONENT sdk)

add_subdirectory(kit)

# The template is built here so that it keeps working, and ships as source: its protocol is left to vendors.
add_subdirectory(template)
hcomm_strict(hcomm_nic_template)
set_target_properties(hcomm_nic_template PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/template")
install(DIRECTORY template DESTINATION share/hcomm-nic COMPONENT sdk)
