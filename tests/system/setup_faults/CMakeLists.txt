if(NOT TARGET hcomm_nic_socket)
    return()
endif()

# The linker sends these calls to the test, which fails each in turn. That needs the plugin linked in.
set(wrapped malloc calloc realloc aligned_alloc free socket bind listen connect accept4 getsockname getsockopt
            epoll_create1 timerfd_create pthread_create getrandom memfd_create ftruncate mmap munmap sendmsg recvmsg)
list(TRANSFORM wrapped PREPEND "-Wl,--wrap=")
set(socket "${PROJECT_SOURCE_DIR}/reference_plugins/socket")
hcomm_add_test(test_setup_faults SOURCES test_setup_faults.c "${socket}/socket_carrier.c" "${socket}/socket_plugin.c"
               LIBS hcomm_shm hcomm_socket_diag ${wrapped}
               ENV HCOMM_NIC_LOG_LEVEL=off)
