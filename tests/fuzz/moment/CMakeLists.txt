# SPDX-License-Identifier: Apache-2.0
hcomm_add_fuzzer(moment SOURCES fuzz_moment.c LIBS monitor_analysis)
