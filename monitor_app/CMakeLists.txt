if(PKG_CONFIG_FOUND)
    pkg_check_modules(LIBEVENT QUIET IMPORTED_TARGET GLOBAL libevent_core>=2.1 libevent_openssl)
    pkg_check_modules(OPENSSL QUIET IMPORTED_TARGET GLOBAL openssl>=1.1.1)
endif()
if(NOT (TARGET hcomm_tool_json AND LIBEVENT_FOUND AND OPENSSL_FOUND))
    hcomm_leave_out("The monitor" "jansson 2.12, libevent 2.1 and OpenSSL 1.1.1, or later ones" HCOMM_BUILD_MONITOR)
    return()
endif()

if(HCOMM_BUILD_CONTROLLER)
    pkg_check_modules(CAIRO QUIET IMPORTED_TARGET GLOBAL cairo)
    pkg_check_modules(LAPACKE QUIET IMPORTED_TARGET GLOBAL lapacke)
    pkg_check_modules(LIBEVENT_HTTP QUIET IMPORTED_TARGET GLOBAL libevent_extra)
    find_package(ZLIB QUIET)
    if(NOT (CAIRO_FOUND AND LAPACKE_FOUND AND LIBEVENT_HTTP_FOUND AND ZLIB_FOUND))
        hcomm_leave_out("All of the monitor but its agent" "cairo, LAPACKE, libevent_extra and zlib"
                        HCOMM_BUILD_CONTROLLER)
        set(HCOMM_BUILD_CONTROLLER OFF)
    endif()
endif()

hcomm_add_folders(agent analysis common config packaging rpc
    IF HCOMM_BUILD_CONTROLLER controller deploy network plan record report serve rfc0001)

hcomm_add_library(monitor_program SOURCES main/program.c
    LIBS monitor_common PkgConfig::JANSSON PkgConfig::LIBEVENT PkgConfig::OPENSSL)
hcomm_add_program(rpc_host COMPONENT monitor SOURCES main/rpc_host.c LIBS monitor_program monitor_agent)
if(NOT HCOMM_BUILD_CONTROLLER)
    return()
endif()

hcomm_add_program(probe_topo COMPONENT monitor SOURCES main/one_command.c LIBS monitor_program monitor_controller)
hcomm_add_program(probe_controller COMPONENT monitor SOURCES main/one_command.c
    LIBS monitor_program monitor_controller)
target_compile_definitions(probe_topo PRIVATE MONITOR_COMMAND=topo_command)
target_compile_definitions(probe_controller PRIVATE MONITOR_COMMAND=probe_command)
hcomm_add_program(hcomm-monitor COMPONENT monitor SOURCES main/demo.c main/hcomm_monitor.c
    LIBS monitor_program monitor_agent monitor_config monitor_controller monitor_deploy monitor_replay
         monitor_report)
