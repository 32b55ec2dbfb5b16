# A sanitizer cannot start under a cap on address space.
hcomm_add_check(limits_under_a_cap COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/limits.sh" LABELS plain)
hcomm_add_check(limits_of_runs COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/runs.sh" LABELS plain full TIMEOUT 600)
hcomm_add_check(tools_limits COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/tools.sh" LABELS plain)
hcomm_add_check(tools_limits_slow COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/tools.sh" slow LABELS plain full TIMEOUT 300)
hcomm_add_check(simulator_limits COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/simulator.sh" LABELS plain)
