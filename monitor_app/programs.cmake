# The parts that build on the others, and the programs. Each is left out when a part that it needs was.

hcomm_add_library(monitor_program SOURCES main/program.c
    LIBS monitor_common PkgConfig::JANSSON PkgConfig::LIBEVENT PkgConfig::OPENSSL)

set(subcommands monitor_program monitor_config)
set(features "")

if(TARGET monitor_rundir AND TARGET monitor_watch)
    set(sources cluster.c inventory.c probe.c probe_command.c stored.c topo_command.c tracer.c turn.c upkeep.c)
    list(TRANSFORM sources PREPEND controller/)
    hcomm_add_library(monitor_controller SOURCES ${sources}
        LIBS monitor_config monitor_plan monitor_rpc monitor_rundir monitor_watch
             $<TARGET_NAME_IF_EXISTS:monitor_report>)
    target_include_directories(monitor_controller PUBLIC controller PRIVATE report)
    if(TARGET monitor_report)
        target_compile_definitions(monitor_controller PUBLIC MONITOR_HAS_REPORT)
    endif()
    hcomm_add_program(probe_topo COMPONENT monitor SOURCES main/one_command.c
        LIBS monitor_program monitor_controller)
    hcomm_add_program(probe_controller COMPONENT monitor SOURCES main/one_command.c
        LIBS monitor_program monitor_controller)
    target_compile_definitions(probe_topo PRIVATE MONITOR_COMMAND=topo_command)
    target_compile_definitions(probe_controller PRIVATE MONITOR_COMMAND=probe_command)
endif()

if(TARGET monitor_agent)
    hcomm_add_program(rpc_host COMPONENT monitor SOURCES main/rpc_host.c LIBS monitor_program monitor_agent)
endif()

if(TARGET monitor_agent AND TARGET monitor_controller AND TARGET hcomm_nic_sim)
    hcomm_add_library(monitor_demo SOURCES demo/demo.c LIBS monitor_controller)
endif()

foreach(part IN ITEMS agent controller demo deploy replay report)
    if(TARGET monitor_${part})
        string(TOUPPER "MONITOR_HAS_${part}" feature)
        list(APPEND subcommands monitor_${part})
        list(APPEND features ${feature})
    endif()
endforeach()
hcomm_add_program(hcomm-monitor COMPONENT monitor SOURCES main/hcomm_monitor.c LIBS ${subcommands})
target_compile_definitions(hcomm-monitor PRIVATE ${features})
