option(HCOMM_BUILD_LAYERS "Build the debugging layers (needs libffi)" ON)
if(NOT HCOMM_BUILD_LAYERS)
    return()
endif()
if(PKG_CONFIG_FOUND)
    pkg_check_modules(LAYERS_FFI IMPORTED_TARGET GLOBAL libffi)
endif()
if(NOT LAYERS_FFI_FOUND)
    hcomm_leave_out("Support for debugging layers" "libffi (libffi-dev)" HCOMM_BUILD_LAYERS)
    return()
endif()

hcomm_add_library(hcomm_layers
    SOURCES layer_call.c layer_fault.c layer_fault_rules.c layer_settings.c layer_stats.c layer_trace.c
            layer_validate.c layer_wrap.c
    LIBS hcomm_abi hcomm_kit PkgConfig::LAYERS_FFI)
target_include_directories(hcomm_layers PRIVATE ../core)
