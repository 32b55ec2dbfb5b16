# Each allocation and system call of hcomm-conform and hcomm-perf fails in turn.
set(walk "${CMAKE_CURRENT_SOURCE_DIR}/walks.sh")
hcomm_add_check(faults_perf COMMAND ${walk} perf LABELS faults plain TIMEOUT 300)
hcomm_add_check(faults_perf_two_hosts COMMAND ${walk} perf_two_hosts LABELS faults plain full TIMEOUT 600)
hcomm_add_check(faults_conform_runner COMMAND ${walk} conform_runner LABELS faults plain TIMEOUT 300)
foreach(name conform_failure conform_cases conform_two_hosts)
    hcomm_add_check(faults_${name} COMMAND ${walk} ${name} LABELS faults plain full TIMEOUT 900)
endforeach()
