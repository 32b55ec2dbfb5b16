hcomm_add_test_program(bench_accuracy SOURCES accuracy.c LIBS test_cluster)
hcomm_add_test_program(bench_analysis_cost SOURCES cost.c LIBS test_cluster monitor_record)

hcomm_add_check(monitor_accuracy LABELS plain
                COMMAND bench_accuracy --check --setup 1 --scenarios 120 --max-devices 128 --healthy 1)

add_library(test_cluster STATIC cluster.c)
target_include_directories(test_cluster PUBLIC .)
target_link_libraries(test_cluster PUBLIC monitor_analysis monitor_plan)
