# Builds a plugin on the kit, in this tree or in a copy of a reference plugin's folder.

set_property(GLOBAL PROPERTY HCOMM_PLUGIN_EXPORTS "${CMAKE_CURRENT_LIST_DIR}/plugin_exports.map")

# HCOMM_PLUGIN_DIR is set only within hcomm-nic's own tree.
function(hcomm_set_plugin_options target)
    if(HCOMM_PLUGIN_DIR)
        hcomm_strict(${target})
        return()
    endif()
    set_target_properties(${target} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                          VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
    target_compile_definitions(${target} PRIVATE HCOMM_NIC_VERSION_STRING="${PROJECT_VERSION}")
endfunction()

# hcomm_leave_out(PART NEEDS [OPTION]): says that a part lacks a dependency. With the tests that is an error, as
# the part's own would drop out with it.
function(hcomm_leave_out part needs)
    if(NOT (BUILD_TESTS AND HCOMM_TOP_LEVEL))
        message(NOTICE "${part} is left out: it needs ${needs}.")
    elseif(ARGN)
        message(FATAL_ERROR "${part} needs ${needs}. Install that, or pass -D${ARGN}=OFF.")
    else()
        message(FATAL_ERROR "${part} needs ${needs}. Install that, or pass -DBUILD_TESTS=OFF.")
    endif()
endfunction()

# hcomm_add_plugin(NAME SOURCES ... [LIBS ...]): target hcomm_nic_NAME, exporting only the entry points.
function(hcomm_add_plugin name)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBS" ${ARGN})
    set(target hcomm_nic_${name})
    get_property(exports GLOBAL PROPERTY HCOMM_PLUGIN_EXPORTS)
    add_library(${target} MODULE ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE HcommNic::sdk ${ARG_LIBS})
    target_link_options(${target} PRIVATE "-Wl,--version-script=${exports}")
    # Clang leaves a sanitizer's runtime to the program, and the flag may yet be added to this target.
    if(NOT "${CMAKE_C_COMPILER_ID} ${CMAKE_CXX_COMPILER_ID}" MATCHES Clang
       AND NOT "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS}" MATCHES "-fsanitize")
        target_link_options(${target} PRIVATE -Wl,--no-undefined)
    endif()
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${exports}")
    hcomm_set_plugin_options(${target})
    if(HCOMM_PLUGIN_DIR)
        set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_PLUGIN_DIR}")
    endif()
    install(TARGETS ${target} LIBRARY DESTINATION lib/hcomm_plugin COMPONENT runtime)
endfunction()
