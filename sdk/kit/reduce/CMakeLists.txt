hcomm_add_library(hcomm_kit_reduce SOURCES kit_reduce.c reduce_neon.c reduce_scalar.c)
target_include_directories(hcomm_kit_reduce PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>")

# Only these files may use the wider instructions, and they run only on a processor that has them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    target_sources(hcomm_kit_reduce PRIVATE reduce_avx2.c reduce_avx512.c)
    set_source_files_properties(reduce_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
    set_source_files_properties(reduce_avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq")
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    target_link_libraries(hcomm_kit_reduce PUBLIC m) # for the rounding mode
endif()
