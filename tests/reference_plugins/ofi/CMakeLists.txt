# All are "plain": libfabric is built without the sanitizers.
pkg_check_modules(TEST_FABRIC REQUIRED libfabric)
pkg_get_variable(fabric_folder libfabric libdir)

add_library(ofi_own_provider MODULE own_provider.c)
set_target_properties(ofi_own_provider PROPERTIES OUTPUT_NAME hcomm-fi
                      LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}/ofi/providers")
add_library(ofi_demanding_fabric MODULE demanding_fabric.c)
set_target_properties(ofi_demanding_fabric PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}/ofi/demanding")
target_compile_definitions(ofi_demanding_fabric PRIVATE REAL_LIBFABRIC="${fabric_folder}/libfabric.so.1")
target_link_libraries(ofi_demanding_fabric PRIVATE ${CMAKE_DL_LIBS})
foreach(target IN ITEMS ofi_own_provider ofi_demanding_fabric)
    target_include_directories(${target} SYSTEM PRIVATE ${TEST_FABRIC_INCLUDE_DIRS})
endforeach()

set(transport "${PROJECT_SOURCE_DIR}/tests/system/transport")
hcomm_add_test_program(test_ofi SOURCES test_ofi.c ${transport}/rig.c ${transport}/side.c LIBS hcomm_nic_static)
target_include_directories(test_ofi PRIVATE ${transport})
add_dependencies(test_ofi hcomm_nic_ofi)
hcomm_add_check(ofi COMMAND test_ofi LABELS plain)
hcomm_add_check(ofi_providers COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/providers.sh" LABELS plain)

set(conform $<TARGET_FILE:hcomm-conform> --protocol 1103 --timeout 60)
set(on_shm "${CMAKE_CURRENT_SOURCE_DIR}/on_shm.sh")
hcomm_add_check(conform_ofi COMMAND ${conform} --strict LABELS full plain TIMEOUT 600)
hcomm_add_check(conform_ofi_shm COMMAND ${on_shm} $<TARGET_FILE:hcomm-conform> --protocol 1103 --strict
                --expect "${CMAKE_CURRENT_SOURCE_DIR}/shm_waivers.txt" LABELS full plain TIMEOUT 600)
set(demanding "LD_LIBRARY_PATH=${HCOMM_TEST_DIR}/ofi/demanding")
hcomm_add_check(ofi_demands_keys COMMAND ${on_shm} ${conform} --only DATA-006
                ENV DEMANDS=keys ${demanding} LABELS full plain)
hcomm_add_check(ofi_demands_binding COMMAND ${conform} --strict --only DATA-006,MEM-006,ARG-007
                ENV DEMANDS=binding ${demanding} LABELS full plain TIMEOUT 300)
