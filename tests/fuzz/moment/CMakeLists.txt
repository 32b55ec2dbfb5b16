# SPDX-License-Identifier: Apache-2.0
if(TARGET monitor_analysis)
    hcomm_add_fuzzer(moment SOURCES fuzz_moment.c LIBS monitor_analysis)
endif()
