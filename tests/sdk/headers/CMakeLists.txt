hcomm_add_test(test_headers SOURCES test_headers.c LABELS UT)
hcomm_add_check(headers_stand_alone COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/stand_alone.sh" "${CMAKE_C_COMPILER}"
                LABELS plain)
hcomm_add_check(headers_beside_cann COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/beside_cann.sh" LABELS plain)
