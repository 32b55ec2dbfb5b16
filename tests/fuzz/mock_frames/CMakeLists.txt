hcomm_add_fuzzer(mock_frames SOURCES fuzz_mock_frames.c LIBS hcomm_mock_engine RUNS 20000)
