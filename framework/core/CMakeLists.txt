set(sources fw_api.c fw_channel.c fw_defaults.c fw_desc.c fw_discover.c fw_dispatch.c fw_endpoint.c fw_group.c
            fw_holder.c fw_home.c fw_log.c fw_plugin.c fw_registry.c fw_validate.c)
set(libraries hcomm_shm hcomm_abi hcomm_kit ${CMAKE_DL_LIBS})
if(TARGET hcomm_layers)
    list(APPEND libraries hcomm_layers)
else()
    list(APPEND sources fw_no_layers.c)
endif()

# For programs that load CANN into their process, whose own Hcomm* calls must not find ours.
hcomm_add_library(hcomm_nic_static SOURCES ${sources} LIBS ${libraries})
target_compile_definitions(hcomm_nic_static PUBLIC HCOMM_NIC_STATIC)

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
add_library(hcomm_nic SHARED ${sources})
add_library(HcommNic::framework ALIAS hcomm_nic)
hcomm_strict(hcomm_nic)
target_link_libraries(hcomm_nic PUBLIC hcomm_sdk PRIVATE ${libraries})
# Plugins keep pointers into the library, so it is never unloaded.
target_link_options(hcomm_nic PRIVATE "-Wl,--version-script=${exports}" -Wl,-z,nodelete -Wl,-Bsymbolic)
set_target_properties(hcomm_nic PROPERTIES EXPORT_NAME framework VERSION ${PROJECT_VERSION} SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY "${HCOMM_LIB_DIR}" LINK_DEPENDS "${exports}")
install(TARGETS hcomm_nic EXPORT HcommNicTargets LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT sdk)
