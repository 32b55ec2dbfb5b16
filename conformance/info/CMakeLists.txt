if(PKG_CONFIG_FOUND)
    pkg_check_modules(INFO_JANSSON QUIET IMPORTED_TARGET jansson)
endif()
if(NOT INFO_JANSSON_FOUND)
    hcomm_leave_out(hcomm-info "jansson (libjansson-dev)")
    return()
endif()

hcomm_add_program(hcomm-info COMPONENT runtime SOURCES info_examine.c info_main.c info_print.c
                  LIBS hcomm_nic_static hcomm_tool_options PkgConfig::INFO_JANSSON)
