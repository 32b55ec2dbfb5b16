# SPDX-License-Identifier: Apache-2.0
hcomm_add_check(floor_toolchain COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/toolchain.sh" LABELS full plain TIMEOUT 900)

hcomm_add_test_program(as_linux_4_19 SOURCES as_linux_4_19.c)
# add_old_kernel_check(NAME COMMAND...)
function(add_old_kernel_check name)
    hcomm_add_check(old_kernel_${name} COMMAND ${ARGN} LABELS full plain TIMEOUT 600)
endfunction()

set(transports shm 2 roce 1 ub 5 socket 1100 sim 1101)
while(transports)
    list(POP_FRONT transports name protocol)
    add_old_kernel_check(${name} "${CMAKE_CURRENT_SOURCE_DIR}/strict.sh" ${protocol})
endwhile()

# These offer memory that is unmapped, read-only or protected.
add_old_kernel_check(mock_memory as_linux_4_19 $<TARGET_FILE:hcomm-mock> run
                     --fabric "${HCOMM_TEST_SUPPORT}/two-ports.json" --
                     $<TARGET_FILE:test_verbs_agreement> "${HCOMM_TEST_SUPPORT}/soft-roce.tsv")
add_old_kernel_check(kit_memory as_linux_4_19 $<TARGET_FILE:test_kit_system>)

add_old_kernel_check(monitor_demo as_linux_4_19 $<TARGET_FILE:hcomm-monitor> demo)
add_old_kernel_check(privileges "${CMAKE_CURRENT_SOURCE_DIR}/privileges.sh")
add_old_kernel_check(probes "${HCOMM_TEST_SUPPORT}/socket_fabric.sh" $<TARGET_FILE:as_linux_4_19>
                     $<TARGET_FILE:test_socket_fabric> --unprivileged)
