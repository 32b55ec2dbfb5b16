foreach(check IN ITEMS abi installation subproject)
    hcomm_add_check(release_${check} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${check}.sh" LABELS full plain TIMEOUT 600)
endforeach()
hcomm_add_check(release_reference LABELS full plain
    COMMAND sh -c "cd \"$HCOMM_SOURCE_DIR\" && { cat docs/Doxyfile && echo \"OUTPUT_DIRECTORY = $HCOMM_BUILD_DIR/reference\"
                   } | doxygen -")
hcomm_add_check(release_demo COMMAND "${PROJECT_SOURCE_DIR}/docs/demo.sh" LABELS full plain)
