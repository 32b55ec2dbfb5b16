hcomm_add_check(mock_verbs_debian_tools COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/debian_tools.sh" LABELS plain)
hcomm_add_check(mock_verbs_debian_stacks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/debian_stacks.sh" LABELS full plain)
hcomm_add_check(mock_verbs_rdma_core_tests
    COMMAND hcomm-mock run -- "${CMAKE_CURRENT_SOURCE_DIR}/rdma_core_tests.sh" 100 LABELS full plain)
hcomm_add_check(mock_verbs_rdma_core_tests_on_mlx5
    COMMAND hcomm-mock run --fabric "${CMAKE_CURRENT_SOURCE_DIR}/mlx5.json" --
            "${CMAKE_CURRENT_SOURCE_DIR}/rdma_core_tests.sh" 107 LABELS full plain)
hcomm_add_test(test_mock_verbs
    SOURCES test_verbs_data.c test_verbs_faults.c test_verbs_features.c test_verbs_programs.c test_verbs_rules.c
            verbs_rig.c verbs_rig_mock.c
    LIBS hcomm_mock_verbs)
hcomm_add_test(test_mock_verbs_peers SOURCES test_verbs_peers.c verbs_rig.c verbs_rig_mock.c LIBS hcomm_mock_verbs)
hcomm_add_test(test_mock_full_wire SOURCES test_full_wire.c LIBS hcomm_mock_verbs LABELS full)

# Linked with the real library, because the Soft-RoCE lane runs the same program.
hcomm_add_test_program(test_verbs_agreement
    SOURCES scenes_connection.c scenes_features.c scenes_setup.c scenes_transfer.c test_verbs_agreement.c
            transcript.c verbs_rig.c
    LIBS ibverbs rdmacm)
hcomm_add_check(mock_verbs_agrees_with_the_kernel
    COMMAND hcomm-mock run --fabric "${HCOMM_TEST_SUPPORT}/two-ports.json" --
            $<TARGET_FILE:test_verbs_agreement> "${HCOMM_TEST_SUPPORT}/soft-roce.tsv")
