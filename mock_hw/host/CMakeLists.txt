# SPDX-License-Identifier: Apache-2.0
add_library(hcomm_mock_host_hooks INTERFACE)
target_include_directories(hcomm_mock_host_hooks INTERFACE .)

# Preloaded into programs that were built without a sanitizer, so it never has one.
add_library(hcomm_mock_host SHARED host_files.c host_interfaces.c)
target_link_libraries(hcomm_mock_host PRIVATE ${CMAKE_DL_LIBS})
hcomm_strict(hcomm_mock_host)
target_compile_options(hcomm_mock_host PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(hcomm_mock_host PRIVATE -fno-sanitize=all)
set_target_properties(hcomm_mock_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_LIB_DIR}/hcomm_mock")
install(TARGETS hcomm_mock_host LIBRARY DESTINATION lib/hcomm_mock COMPONENT runtime)
