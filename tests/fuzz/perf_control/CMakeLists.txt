set(perf "${PROJECT_SOURCE_DIR}/conformance/perf")
hcomm_add_fuzzer(perf_control LIBS hcomm_control
                 SOURCES fuzz_perf_control.c "${perf}/perf_control.c" "${perf}/perf_session.c" "${perf}/perf_tests.c")
target_include_directories(fuzz_perf_control PRIVATE "${perf}")
foreach(call IN ITEMS aligned_alloc control_dial control_listen control_receive control_send)
    target_link_options(fuzz_perf_control PRIVATE -Wl,--wrap=${call})
endforeach()
