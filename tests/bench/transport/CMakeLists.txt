hcomm_add_test_program(bench_dispatch SOURCES bench_dispatch.c LIBS hcomm_nic)
target_include_directories(bench_dispatch PRIVATE "${PROJECT_SOURCE_DIR}/framework/core"
                           "${PROJECT_SOURCE_DIR}/sdk/kit/base" "${PROJECT_SOURCE_DIR}/sdk/kit/include"
                           "${PROJECT_SOURCE_DIR}/sdk/abi")

hcomm_add_test_program(bench_peers SOURCES bench_peers.c peer_bare.c peer_fabric.c LIBS hcomm_kit)
pkg_check_modules(LIBFABRIC QUIET IMPORTED_TARGET libfabric)
if(LIBFABRIC_FOUND)
    target_link_libraries(bench_peers PRIVATE PkgConfig::LIBFABRIC)
    target_compile_definitions(bench_peers PRIVATE HAVE_LIBFABRIC)
endif()
target_compile_options(bench_dispatch PRIVATE -O2)
target_compile_options(bench_peers PRIVATE -O2)
