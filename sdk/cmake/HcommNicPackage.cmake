# What an installation has beside its programs and libraries, and the packages made of it. Not installed.
# Every path in it is relative, so the prefix can be moved.

include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(generated "${PROJECT_BINARY_DIR}/share")

install(EXPORT HcommNicTargets NAMESPACE HcommNic:: DESTINATION lib/cmake/HcommNic COMPONENT sdk)
write_basic_package_version_file("${generated}/HcommNicConfigVersion.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES "${here}/HcommNicConfig.cmake" "${here}/HcommNicConformance.cmake" "${here}/HcommNicPlugin.cmake"
              "${here}/plugin_exports.map" "${generated}/HcommNicConfigVersion.cmake"
        DESTINATION lib/cmake/HcommNic COMPONENT sdk)

function(hcomm_add_pkg_config pc_name pc_description pc_libs)
    configure_file("${here}/hcomm-nic.pc.in" "${generated}/${pc_name}.pc" @ONLY)
    install(FILES "${generated}/${pc_name}.pc" DESTINATION lib/pkgconfig COMPONENT sdk)
endfunction()
hcomm_add_pkg_config(hcomm-nic "The framework, for applications" [[-L${prefix}/lib -lhcomm_nic]])
hcomm_add_pkg_config(hcomm-nic-sdk "The headers, for plugins" "")

get_property(programs GLOBAL PROPERTY HCOMM_PROGRAMS)
set(pages)
foreach(program IN LISTS programs)
    get_target_property(component ${program} HCOMM_COMPONENT)
    install(FILES "${here}/completion.bash" DESTINATION share/bash-completion/completions RENAME ${program}
            COMPONENT ${component})
    # A page is made by running its program.
    if(NOT CMAKE_CROSSCOMPILING AND NOT HCOMM_SANITIZE)
        set(page "${generated}/${program}.1")
        add_custom_command(OUTPUT "${page}" DEPENDS ${program} "${here}/man_page.cmake"
            COMMAND ${CMAKE_COMMAND} "-DPROGRAM=$<TARGET_FILE:${program}>" -DVERSION=${PROJECT_VERSION}
                    "-DOUTPUT=${page}" -P "${here}/man_page.cmake" VERBATIM)
        list(APPEND pages "${page}")
        install(FILES "${page}" DESTINATION share/man/man1 COMPONENT ${component})
    endif()
endforeach()
add_custom_target(hcomm_man_pages ALL DEPENDS ${pages})

install(FILES LICENSE README.md DESTINATION share/doc/hcomm-nic COMPONENT runtime)
install(DIRECTORY docs DESTINATION share/doc/hcomm-nic COMPONENT runtime
        FILES_MATCHING PATTERN "*.md" PATTERN "*.svg" PATTERN "*.png" PATTERN "*.c")
# What the manual links to goes beside it, so that the links hold.
file(GLOB pages_of_manual "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages_of_manual)
    file(READ "${page}" text)
    string(REGEX MATCHALL "\\(\\.\\./[^)#]+" links "${text}")
    foreach(link IN LISTS links)
        string(SUBSTRING "${link}" 4 -1 path)
        get_filename_component(folder "share/doc/hcomm-nic/${path}" DIRECTORY)
        if(IS_DIRECTORY "${PROJECT_SOURCE_DIR}/${path}")
            install(DIRECTORY "${path}" DESTINATION "${folder}" COMPONENT runtime)
        else()
            install(FILES "${path}" DESTINATION "${folder}" COMPONENT runtime OPTIONAL)
        endif()
    endforeach()
endforeach()

file(READ docs/notices.md notices)
file(READ LICENSE licence)
file(GENERATE OUTPUT "${generated}/copyright" CONTENT "${notices}\n${licence}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS docs/notices.md)
install(FILES "${generated}/copyright" DESTINATION share/doc/hcomm-nic COMPONENT runtime)
install(FILES "${generated}/copyright" DESTINATION share/doc/hcomm-nic-sdk COMPONENT sdk)
install(FILES "${generated}/copyright" DESTINATION share/doc/hcomm-nic-monitor COMPONENT monitor)

if(NOT HCOMM_TOP_LEVEL)
    return()
endif()
set(CPACK_PACKAGE_CONTACT "The hcomm-nic maintainers")
set(CPACK_PACKAGE_FILE_NAME "hcomm-nic-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime sdk monitor)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME hcomm-nic)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The framework, the reference plugins and the mock hardware.")
set(CPACK_DEBIAN_SDK_PACKAGE_NAME hcomm-nic-sdk)
set(CPACK_DEBIAN_SDK_DESCRIPTION "Headers, the kit, the starter, the template, hcomm-conform and hcomm-perf.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS libfabric1) # which ofi loads at its first use
set(CPACK_DEBIAN_SDK_PACKAGE_DEPENDS "hcomm-nic (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_MONITOR_PACKAGE_NAME hcomm-nic-monitor)
set(CPACK_DEBIAN_MONITOR_DESCRIPTION "The cluster sub-health monitor and its agent.")
set(CPACK_DEBIAN_MONITOR_PACKAGE_DEPENDS "hcomm-nic (= ${PROJECT_VERSION}), openssh-client, fonts-dejavu-core")
include(CPack)
