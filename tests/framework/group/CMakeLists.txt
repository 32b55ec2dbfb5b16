# SPDX-License-Identifier: Apache-2.0
hcomm_add_test(test_group SOURCES test_group.c LIBS hcomm_nic)
add_dependencies(test_group conform_specimen)
# The specimen's endpoints share state that they do not lock.
hcomm_add_check(test_group_core COMMAND test_group core LABELS plain)

hcomm_add_test_program(allgather SOURCES "${PROJECT_SOURCE_DIR}/docs/allgather.c" LIBS hcomm_nic)
set(script "${CMAKE_CURRENT_SOURCE_DIR}/allgather.sh")
hcomm_add_check(allgather_core COMMAND "${script}" core LABELS plain)
hcomm_add_check(allgather_every_quirk COMMAND "${script}" every-quirk LABELS plain full TIMEOUT 300)
if(HCOMM_EVERY_PART)
    hcomm_add_check(allgather_transports COMMAND "${script}" transports LABELS plain)
endif()
