set(ub "${PROJECT_SOURCE_DIR}/reference_plugins/ub")
hcomm_add_fuzzer(ub_rendezvous SOURCES fuzz_ub_rendezvous.c "${ub}/ub_device.c" "${ub}/ub_library.c"
                 LIBS hcomm_kit_rdma ${CMAKE_DL_LIBS})
target_include_directories(fuzz_ub_rendezvous PRIVATE "${ub}" "${ub}/urma")
