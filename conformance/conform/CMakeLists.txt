if(PKG_CONFIG_FOUND)
    pkg_check_modules(CONFORM_DEPENDENCIES QUIET IMPORTED_TARGET GLOBAL libffi jansson>=2.12)
endif()
if(NOT CONFORM_DEPENDENCIES_FOUND)
    hcomm_leave_out(hcomm-conform "libffi (libffi-dev) and jansson (libjansson-dev)")
    return()
endif()

# The framework is linked statically, so that a plugin which loads CANN does not find its Hcomm* functions.
hcomm_add_library(hcomm_conform_parts
    SOURCES cf_fields.c cf_plan.c cf_text.c
            cases/case_arguments.c cases/case_connect.c cases/case_counters.c cases/case_discover.c
            cases/case_extensions.c cases/case_faults.c cases/case_hixl.c cases/case_layouts.c cases/case_leaks.c
            cases/case_library.c cases/case_memory.c cases/case_notify.c cases/case_peer.c cases/case_process.c
            cases/case_several.c cases/case_threads.c cases/case_transfer.c cases/cf_cases.c
            runner/cf_case.c runner/cf_earlier.c runner/cf_environment.c runner/cf_options.c runner/cf_output.c
            runner/cf_process.c runner/cf_remote.c runner/cf_report.c runner/cf_report_files.c runner/cf_suite.c
            runner/cf_verdict.c runner/cf_waivers.c
            worker/cf_built_in.c worker/cf_channels.c worker/cf_conditions.c worker/cf_link.c worker/cf_memory.c
            worker/cf_mock.c worker/cf_numbers.c worker/cf_plugin.c worker/cf_ports.c worker/cf_round.c
            worker/cf_submit.c worker/cf_survey.c worker/cf_worker.c worker/cf_world.c
    LIBS hcomm_abi hcomm_control hcomm_nic_static hcomm_tool_json PkgConfig::CONFORM_DEPENDENCIES Threads::Threads m rt)
target_include_directories(hcomm_conform_parts PRIVATE worker)

hcomm_add_program(hcomm-conform COMPONENT sdk SOURCES runner/main.c LIBS hcomm_conform_parts hcomm_tool_draft)
