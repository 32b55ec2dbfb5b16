hcomm_add_library(hcomm_mock_descriptors SOURCES mock_descriptors.c LIBS Threads::Threads)
hcomm_add_library(hcomm_mock_engine
    SOURCES engine_cq.c engine_dma.c engine_events.c engine_fabric.c engine_frame.c engine_identity.c
            engine_link.c engine_memory.c engine_object.c engine_queue.c engine_requester.c
            engine_responder.c engine_schedule.c engine_thread.c
    LIBS hcomm_kit hcomm_mock_config hcomm_mock_descriptors ${CMAKE_DL_LIBS})

# hcomm_add_mock_library(TARGET NAME soname SOVERSION n SOURCES ... LIBS ...): a stand-in for a device library,
# in lib/hcomm_mock. Its folder's exports.map lists the symbols.
function(hcomm_add_mock_library target)
    cmake_parse_arguments(ARG "" "NAME;SOVERSION" "SOURCES;LIBS" ${ARGN})
    set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
    add_library(${target} SHARED ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE ${ARG_LIBS})
    # Never unloaded: its thread may be running, and the counts of its faults last as long as the process.
    target_link_options(${target} PRIVATE "-Wl,--version-script=${exports}" -Wl,-z,nodelete -Wl,-Bsymbolic)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${ARG_NAME} SOVERSION ${ARG_SOVERSION}
                          C_VISIBILITY_PRESET default LINK_DEPENDS "${exports}"
                          LIBRARY_OUTPUT_DIRECTORY "${HCOMM_LIB_DIR}/hcomm_mock")
    hcomm_strict(${target})
    install(TARGETS ${target} LIBRARY DESTINATION lib/hcomm_mock COMPONENT runtime)
endfunction()
