# How this tree builds its libraries, plugins and programs. Not installed.

if(NOT CMAKE_BUILD_TYPE AND HCOMM_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

set(HCOMM_BIN_DIR "${PROJECT_BINARY_DIR}")
set(HCOMM_LIB_DIR "${PROJECT_BINARY_DIR}/lib")
set(HCOMM_PLUGIN_DIR "${HCOMM_LIB_DIR}/hcomm_plugin")

add_compile_definitions(_GNU_SOURCE HCOMM_NIC_VERSION_STRING="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections -fstack-protector-strong
                    "-fdebug-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,-z,relro -Wl,-z,now)
if(HCOMM_WERROR OR (BUILD_TESTS AND HCOMM_TOP_LEVEL))
    add_compile_options(-Werror)
endif()
if(HCOMM_SANITIZE)
    add_compile_options(-fsanitize=${HCOMM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${HCOMM_SANITIZE})
endif()
if(HCOMM_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
    add_link_options(-fsanitize=fuzzer-no-link)
endif()

# hcomm_add_folders(FOLDER... [IF OPTION FOLDER...]...): adds the folders in order, those after an IF only when
# its option is on. A folder that has a CMakeLists.txt and is not listed is an error, so that none is forgotten.
function(hcomm_add_folders)
    file(GLOB unlisted RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS "*/CMakeLists.txt")
    set(wanted ON)
    set(previous "")
    foreach(word IN LISTS ARGN)
        list(REMOVE_ITEM unlisted "${word}/CMakeLists.txt")
        if(previous STREQUAL "IF")
            if(NOT DEFINED ${word})
                message(FATAL_ERROR "hcomm_add_folders: there is no option ${word}")
            endif()
            set(wanted ${${word}})
        elseif(wanted AND NOT word STREQUAL "IF")
            add_subdirectory(${word})
        endif()
        set(previous ${word})
    endforeach()
    if(unlisted)
        message(FATAL_ERROR "Add the folder of ${unlisted} to hcomm_add_folders in ${CMAKE_CURRENT_LIST_FILE}")
    endif()
endfunction()

# The warnings that product code is held to.
function(hcomm_strict target)
    target_compile_options(${target} PRIVATE -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                           -Wformat=2 -Wundef -Wvla -Wwrite-strings)
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/HcommNicPlugin.cmake")

# hcomm_add_library(TARGET SOURCES ... [LIBS ...]): a static library whose folder is its include path.
function(hcomm_add_library target)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBS" ${ARGN})
    add_library(${target} STATIC ${ARG_SOURCES})
    target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
    target_link_libraries(${target} PUBLIC HcommNic::sdk ${ARG_LIBS})
    hcomm_strict(${target})
endfunction()

# A source of every program that is installed.
get_filename_component(HCOMM_PROGRAM_START "${CMAKE_CURRENT_LIST_DIR}/../tools/standard_streams.c" ABSOLUTE)

# hcomm_add_program(TARGET COMPONENT runtime|sdk|monitor SOURCES ... [LIBS ...])
function(hcomm_add_program target)
    cmake_parse_arguments(ARG "" "COMPONENT" "SOURCES;LIBS" ${ARGN})
    add_executable(${target} ${ARG_SOURCES} "${HCOMM_PROGRAM_START}")
    target_link_libraries(${target} PRIVATE hcomm_sdk ${ARG_LIBS})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${HCOMM_BIN_DIR}"
                          INSTALL_RPATH "$ORIGIN/../lib")
    hcomm_strict(${target})
    set_property(GLOBAL APPEND PROPERTY HCOMM_PROGRAMS ${target})
    set_target_properties(${target} PROPERTIES HCOMM_COMPONENT ${ARG_COMPONENT})
    # The monitor is a package of its own, which the SDK's CMake package must not need.
    set(export)
    if(NOT ARG_COMPONENT STREQUAL "monitor")
        set(export EXPORT HcommNicTargets)
        add_executable(HcommNic::${target} ALIAS ${target})
    endif()
    install(TARGETS ${target} ${export} RUNTIME DESTINATION bin COMPONENT ${ARG_COMPONENT})
endfunction()
