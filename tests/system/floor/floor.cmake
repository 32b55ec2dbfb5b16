# SPDX-License-Identifier: Apache-2.0
# GCC 7.3 and glibc 2.28, from the folder that toolchain.sh fills and $HCOMM_FLOOR names.
set(floor "$ENV{HCOMM_FLOOR}")
set(glibc "${floor}/glibc/x86_64-conda-linux-gnu/sysroot")
set(CMAKE_C_COMPILER "${floor}/gcc/bin/x86_64-conda_cos6-linux-gnu-gcc")
set(CMAKE_PREFIX_PATH ${CMAKE_PREFIX_PATH} "${floor}/libraries")
set(CMAKE_C_FLAGS_INIT "--sysroot=\"${glibc}\" -I \"${floor}/include\"")

# The programs also run on that glibc, and not on this host's.
set(link_flags "-B \"${glibc}/usr/lib64\" -Wl,--disable-new-dtags")
foreach(folder IN ITEMS "${glibc}/usr/lib64" "${glibc}/lib64" "${floor}/libraries/lib")
    string(APPEND link_flags " -L \"${folder}\" \"-Wl,-rpath,${folder}\"")
endforeach()
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${link_flags}")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${link_flags}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${link_flags} \"-Wl,--dynamic-linker=${glibc}/lib64/ld-linux-x86-64.so.2\"")
