# Here it is built with this tree's warnings, and for Soft-RoCE. docs/write-a-plugin.md builds a copy, and holds it
# to the whole strict contract.
add_library(hcomm_nic_starter MODULE "${PROJECT_SOURCE_DIR}/sdk/starter/starter.c")
target_link_libraries(hcomm_nic_starter PRIVATE hcomm_kit PkgConfig::ROCE_VERBS)
target_link_options(hcomm_nic_starter PRIVATE
                    "-Wl,--version-script=${PROJECT_SOURCE_DIR}/sdk/cmake/plugin_exports.map")
hcomm_strict(hcomm_nic_starter)
set_target_properties(hcomm_nic_starter PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${HCOMM_TEST_DIR}")

hcomm_add_check(starter COMMAND hcomm-mock run -- $<TARGET_FILE:hcomm-conform> $<TARGET_FILE:hcomm_nic_starter>
                --only DATA-006)
hcomm_add_check(starter_is_short COMMAND awk "END { exit NR > 300 }" "${PROJECT_SOURCE_DIR}/sdk/starter/starter.c")
