# SPDX-License-Identifier: Apache-2.0
if(NOT TARGET hcomm_mock_rdmacm)
    return()
endif()
# The library's own sources, since it exports only librdmacm's calls.
set(folder "${PROJECT_SOURCE_DIR}/mock_hw/rdmacm")
get_target_property(sources hcomm_mock_rdmacm SOURCES)
get_target_property(libraries hcomm_mock_rdmacm LINK_LIBRARIES)
list(TRANSFORM sources PREPEND "${folder}/")
hcomm_add_fuzzer(mock_rdmacm SOURCES fuzz_mock_rdmacm.c ${sources} LIBS ${libraries} RUNS 500)
target_include_directories(fuzz_mock_rdmacm PRIVATE "${folder}" "${folder}/../verbs")
