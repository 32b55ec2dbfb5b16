find_path(MOCK_VERBS_INCLUDE_DIR infiniband/verbs.h)
if(NOT TARGET hcomm_mock_engine)
    return()
elseif(NOT MOCK_VERBS_INCLUDE_DIR)
    message(NOTICE "The mock libibverbs is left out: it needs infiniband/verbs.h (libibverbs-dev).")
    return()
endif()

hcomm_add_mock_library(hcomm_mock_verbs NAME ibverbs SOVERSION 1
    SOURCES verbs_absent.c verbs_address.c verbs_builder.c verbs_cq.c verbs_device.c verbs_memory.c
            verbs_names.c verbs_post.c verbs_providers.c verbs_qp.c verbs_rates.c verbs_state.c)
target_include_directories(hcomm_mock_verbs SYSTEM PRIVATE "${MOCK_VERBS_INCLUDE_DIR}")
