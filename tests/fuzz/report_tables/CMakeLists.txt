add_compile_definitions(UPSTREAM_OUTPUT="${PROJECT_SOURCE_DIR}/tests/formats/upstream_output")
hcomm_add_fuzzer(report_tables SOURCES fuzz_report_tables.c LIBS monitor_report)
