# hcomm_add_conformance_test(TARGET [STRICT] [MOCK] [FABRIC FILE] [NAME TEST_NAME] [ARGS OPTION...])
#
# Adds a CTest test, TARGET_conformance by default, that runs hcomm-conform on the plugin TARGET and writes
# TEST_NAME.json and TEST_NAME.xml in the current build folder. MOCK runs it on the mock hardware; FABRIC does
# too, with that fabric file. ARGS go to hcomm-conform. A run that finds no device fails: it is not skipped.
function(hcomm_add_conformance_test target)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "STRICT;MOCK" "FABRIC;NAME" "ARGS")
    if(ARG_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "hcomm_add_conformance_test: unknown argument '${ARG_UNPARSED_ARGUMENTS}'; "
                            "options for hcomm-conform go after ARGS")
    endif()
    if(NOT TARGET ${target})
        message(FATAL_ERROR "hcomm_add_conformance_test: '${target}' is not a target; add the plugin first")
    endif()
    if(NOT TARGET HcommNic::hcomm-conform)
        message(FATAL_ERROR "hcomm_add_conformance_test: this installation of hcomm-nic has no hcomm-conform")
    endif()
    if(NOT ARG_NAME)
        set(ARG_NAME ${target}_conformance)
    endif()

    set(command)
    if(ARG_MOCK OR ARG_FABRIC)
        if(NOT TARGET HcommNic::hcomm-mock)
            message(FATAL_ERROR "hcomm_add_conformance_test: this installation of hcomm-nic has no hcomm-mock; "
                                "build it with HCOMM_BUILD_MOCKS=ON")
        endif()
        list(APPEND command $<TARGET_FILE:HcommNic::hcomm-mock> run)
        if(ARG_FABRIC)
            get_filename_component(fabric "${ARG_FABRIC}" ABSOLUTE)
            list(APPEND command --fabric "${fabric}")
        endif()
        list(APPEND command --)
    endif()
    list(APPEND command $<TARGET_FILE:HcommNic::hcomm-conform> $<TARGET_FILE:${target}>
         --json "${CMAKE_CURRENT_BINARY_DIR}/${ARG_NAME}.json" --junit "${CMAKE_CURRENT_BINARY_DIR}/${ARG_NAME}.xml")
    if(ARG_STRICT)
        list(APPEND command --strict)
    endif()
    add_test(NAME ${ARG_NAME} COMMAND ${command} ${ARG_ARGS})
    set_tests_properties(${ARG_NAME} PROPERTIES LABELS conformance)
endfunction()
