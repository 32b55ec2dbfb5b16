hcomm_add_test_program(test_analysis
    SOURCES fixtures.c main.c test_counters.c test_limits.c test_plan.c test_reduce.c test_replay.c
            test_rfc_detector.c test_robust.c test_rundir.c test_settings.c test_solver.c test_topology.c
    LIBS monitor_replay test_cluster)

foreach(group T2_topology T3_plan T4_reduction T5_solving T6_counters)
    hcomm_add_check(monitor_${group} COMMAND test_analysis ${group} LABELS UT)
endforeach()
foreach(group rfc_detector robust_detector analysis_settings analysis_limits rundir replay)
    hcomm_add_check(monitor_${group} COMMAND test_analysis ${group} TIMEOUT 300)
endforeach()
