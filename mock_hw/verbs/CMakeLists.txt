pkg_check_modules(MOCK_VERBS QUIET libibverbs>=1.13)
if(NOT MOCK_VERBS_FOUND)
    hcomm_leave_out("The mock libibverbs" "the headers of rdma-core 35 or later (libibverbs-dev)" HCOMM_MOCK_VERBS)
    return()
endif()

hcomm_add_mock_library(hcomm_mock_verbs NAME ibverbs SOVERSION 1
    SOURCES verbs_absent.c verbs_address.c verbs_builder.c verbs_cm.c verbs_cq.c verbs_cq_ex.c verbs_device.c
            verbs_domain.c verbs_memory.c verbs_names.c verbs_post.c verbs_providers.c verbs_qp.c verbs_rates.c
            verbs_srq.c verbs_state.c verbs_sysfs.c
    LIBS hcomm_mock_engine hcomm_mock_host_hooks)
target_include_directories(hcomm_mock_verbs SYSTEM PRIVATE ${MOCK_VERBS_INCLUDE_DIRS})
