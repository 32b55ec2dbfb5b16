hcomm_add_check(hcomm_info COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/info.sh")
hcomm_add_check(exports COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/exports.sh" LABELS plain)
