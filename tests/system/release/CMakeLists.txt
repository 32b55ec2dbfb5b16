foreach(check IN ITEMS abi cxx_plugin installation old_plugins reference subproject)
    hcomm_add_check(release_${check} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${check}.sh" LABELS full plain TIMEOUT 600)
endforeach()
hcomm_add_check(release_demo COMMAND "${PROJECT_SOURCE_DIR}/docs/demo.sh" LABELS full plain)
