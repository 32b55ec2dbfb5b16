add_library(operations_cluster STATIC cluster.c)
target_link_libraries(operations_cluster PUBLIC monitor_plan monitor_record test_support)

hcomm_add_test(test_retention SOURCES test_retention.c LIBS operations_cluster)
target_link_options(test_retention PRIVATE LINKER:--wrap=gzopen)
hcomm_add_test(test_watch SOURCES test_watch.c LIBS operations_cluster monitor_serve util)
hcomm_add_test(test_report SOURCES test_report.c LIBS operations_cluster monitor_report)
hcomm_add_test(test_copied_runs SOURCES test_copied_runs.c LIBS operations_cluster monitor_report monitor_replay)
hcomm_add_test_program(make_run SOURCES make_run.c LIBS operations_cluster)

hcomm_add_test_program(watch_run SOURCES watch_run.c LIBS monitor_program monitor_serve)
foreach(subject replay report rotation)
    hcomm_add_check(faults_${subject} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/faults.sh" ${subject}
                    LABELS faults plain full TIMEOUT 900)
endforeach()
