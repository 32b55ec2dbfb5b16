pkg_check_modules(CONFORM_TEST_JANSSON REQUIRED IMPORTED_TARGET jansson)

function(add_sample name)
    cmake_parse_arguments(ARG "" "" "SOURCES;DEFINE;LIBS" ${ARGN})
    add_library(conform_${name} SHARED ${ARG_SOURCES})
    target_link_libraries(conform_${name} PRIVATE hcomm_sdk ${ARG_LIBS})
    target_compile_definitions(conform_${name} PRIVATE ${ARG_DEFINE})
    target_compile_options(conform_${name} PRIVATE -O1)
    set_target_properties(conform_${name} PROPERTIES OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}/conform")
    add_dependencies(conform_samples conform_${name})
endfunction()

add_custom_target(conform_samples)
add_sample(specimen SOURCES specimen_connect.c specimen_endpoint.c specimen_engine.c specimen_extensions.c
                            specimen_reduce.c specimen_slots.c LIBS Threads::Threads)
target_include_directories(conform_specimen PRIVATE "${PROJECT_SOURCE_DIR}/sdk/kit/base")
add_sample(stub SOURCES stub.c)
add_sample(stub_lacking SOURCES stub.c DEFINE STUB_LACKS_CHANNELS)
add_sample(stub_exporting SOURCES stub.c DEFINE STUB_EXPORTS=stub_helper)
add_sample(stub_undefined SOURCES stub.c DEFINE STUB_CALLS=stub_helper)
add_sample(stub_linked SOURCES stub.c DEFINE STUB_CALLS=HcommNicResultName LIBS hcomm_nic)
# With no search path, the library that it needs is not found.
add_sample(stub_dependent SOURCES stub.c DEFINE STUB_CALLS=stub_helper LIBS conform_stub_exporting)
set_target_properties(conform_stub_dependent PROPERTIES SKIP_BUILD_RPATH ON)

hcomm_add_test_program(test_verdicts SOURCES test_verdicts.c runs.c LIBS hcomm_abi PkgConfig::CONFORM_TEST_JANSSON)
add_dependencies(test_verdicts conform_samples hcomm-conform)
target_compile_definitions(test_verdicts PRIVATE QUICK_CORE_RULES="${QUICK_CORE_RULES}")
if(HCOMM_EVERY_PART)
    add_sample(verbs_specimen SOURCES verbs_specimen.c LIBS ibverbs Threads::Threads)
    target_compile_definitions(test_verdicts PRIVATE HAS_MOCK)
    add_dependencies(test_verdicts hcomm-mock hcomm_mock_verbs)
    hcomm_add_check(conform_sign_off COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/sign_off.sh" LABELS plain)
    hcomm_add_check(conform_instrumented COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/instrumented.sh" LABELS plain full TIMEOUT 300)
endif()
# The bugs are the kind that a sanitizer would report first.
hcomm_add_check(conform_bugs COMMAND test_verdicts bugs LABELS plain TIMEOUT 300)
hcomm_add_check(conform_legal COMMAND test_verdicts legal LABELS plain TIMEOUT 300)
hcomm_add_check(conform_every_quirk COMMAND test_verdicts every-quirk LABELS plain full TIMEOUT 600)

hcomm_add_test(test_conform_command SOURCES test_command.c runs.c LIBS PkgConfig::CONFORM_TEST_JANSSON TIMEOUT 300)
add_dependencies(test_conform_command conform_samples hcomm-conform)
