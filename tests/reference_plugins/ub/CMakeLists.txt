hcomm_add_test(test_urma_layout SOURCES test_urma_layout.c LABELS UT)
target_include_directories(test_urma_layout PRIVATE "${PROJECT_SOURCE_DIR}/reference_plugins/ub/urma")

if(HCOMM_URMA_INCLUDE_DIR)
    return()
endif()

add_library(foreign_liburma SHARED foreign_liburma.c)
set_target_properties(foreign_liburma PROPERTIES OUTPUT_NAME urma SOVERSION 0)

# The branch that a build for hardware takes: the same sources, on headers that do not name the mock.
set(ub "${PROJECT_SOURCE_DIR}/reference_plugins/ub")
file(READ "${ub}/urma/urma_api.h" api)
string(REGEX REPLACE "[^\n]*(MOCK_MARKER|mock_urma_marker)[^\n]*\n" "" api "${api}")
file(GENERATE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/vendor/urma_api.h" CONTENT "${api}")
get_target_property(ub_sources hcomm_nic_ub SOURCES)
list(TRANSFORM ub_sources PREPEND "${ub}/")
add_library(ub_vendor_build MODULE ${ub_sources})
target_include_directories(ub_vendor_build PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/vendor" "${ub}/urma")
target_link_libraries(ub_vendor_build PRIVATE hcomm_kit_rdma ${CMAKE_DL_LIBS})

hcomm_add_check(ub_library LABELS ST
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/library_checks.sh" $<TARGET_FILE_DIR:foreign_liburma>
            $<TARGET_FILE:ub_vendor_build>)
