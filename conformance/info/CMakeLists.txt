if(NOT TARGET hcomm_tool_json)
    hcomm_leave_out(hcomm-info "jansson (libjansson-dev)")
    return()
endif()

hcomm_add_program(hcomm-info COMPONENT runtime SOURCES info_examine.c info_main.c info_print.c
                  LIBS hcomm_nic_static hcomm_tool_options hcomm_tool_json)
