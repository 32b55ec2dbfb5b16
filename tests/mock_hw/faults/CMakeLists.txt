# Each allocation and system call of the mock's programs fails in turn.
foreach(name mock sim hccn_tool)
    hcomm_add_check(faults_${name}_program COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/walks.sh" ${name}
                    LABELS faults plain TIMEOUT 300)
endforeach()
