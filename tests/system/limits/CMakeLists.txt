# A sanitizer cannot start under a cap on address space.
if(TARGET monitor_controller AND TARGET hcomm-mock)
    hcomm_add_check(limits_under_a_cap COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/limits.sh" LABELS plain)
endif()
if(TARGET monitor_report)
    hcomm_add_check(limits_of_runs COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/runs.sh" LABELS plain full TIMEOUT 600)
endif()
