# hcomm_add_fuzzer(NAME SOURCES ... [LIBS ...] [RUNS N]): the program fuzz_NAME, around LLVMFuzzerTestOneInput,
# and a short seeded test on the folder's seeds/. With HCOMM_FUZZ it is a libFuzzer program: see run.sh here.
add_library(fuzz_driver STATIC EXCLUDE_FROM_ALL fuzz_driver.c)
target_link_libraries(fuzz_driver PRIVATE test_support)

function(hcomm_add_fuzzer name)
    cmake_parse_arguments(ARG "" "RUNS" "SOURCES;LIBS" ${ARGN})
    string(REGEX REPLACE "^fuzz_" "" name ${name})
    if(NOT ARG_RUNS)
        set(ARG_RUNS 2000)
    endif()
    set(target fuzz_${name})
    set(corpus "${CMAKE_CURRENT_BINARY_DIR}/corpus_${name}")
    set(seeds "${CMAKE_CURRENT_SOURCE_DIR}/seeds")
    if(IS_DIRECTORY "${seeds}/${name}")
        set(seeds "${seeds}/${name}")
    endif()
    hcomm_add_test_program(${target} SOURCES ${ARG_SOURCES} LIBS ${ARG_LIBS})
    if(HCOMM_FUZZ)
        file(MAKE_DIRECTORY "${corpus}")
        target_link_options(${target} PRIVATE -fsanitize=fuzzer)
        hcomm_add_check(${target} COMMAND ${target} -max_total_time=${HCOMM_FUZZ_SECONDS} -timeout=20 -seed=1
                        -close_fd_mask=3 -print_final_stats=1 "${corpus}" "${seeds}" LABELS fuzz TIMEOUT 86400)
    else()
        target_link_libraries(${target} PRIVATE fuzz_driver)
        hcomm_add_check(${target} COMMAND ${target} ${ARG_RUNS} "${seeds}" LABELS fuzz)
    endif()
    if(NOT TARGET fuzzers)
        add_custom_target(fuzzers)
    endif()
    add_dependencies(fuzzers ${target})
endfunction()

hcomm_add_folders(
    address conform_control conform_inputs conform_outcome conform_text descriptor elf_check handshake lldp
    perf_control probe_packet rdma_peer shm_control shm_ring stream
    IF HCOMM_EVERY_PART analysis config deploy_output fabric_file fabric_network hccn_output layer_faults
        mock_frames mock_rdmacm moment report_tables routing_string rpc_key rpc_message run_files settings sim_packets
        sim_traffic topology_files ub_rendezvous)
