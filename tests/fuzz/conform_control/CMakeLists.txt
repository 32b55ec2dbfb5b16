hcomm_add_fuzzer(conform_control SOURCES fuzz_conform_control.c LIBS hcomm_conform_parts RUNS 1000)
foreach(call IN ITEMS cf_process_start control_accept control_await control_dial control_dial_again
                      control_listen control_own_address control_receive control_send)
    target_link_options(fuzz_conform_control PRIVATE -Wl,--wrap=${call})
endforeach()
