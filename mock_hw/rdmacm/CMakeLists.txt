# SPDX-License-Identifier: Apache-2.0
if(NOT TARGET hcomm_mock_verbs)
    return()
endif()
pkg_check_modules(MOCK_RDMACM QUIET librdmacm>=1.3)
if(NOT MOCK_RDMACM_FOUND)
    hcomm_leave_out("The mock librdmacm" "the headers of rdma-core 35 or later (librdmacm-dev)" HCOMM_MOCK_RDMACM)
    return()
endif()

hcomm_add_mock_library(hcomm_mock_rdmacm NAME rdmacm SOVERSION 1
    SOURCES cm_absent.c cm_address.c cm_connection.c cm_device.c cm_endpoint.c cm_event.c cm_id.c cm_qp.c cm_wire.c
    LIBS hcomm_mock_verbs hcomm_mock_descriptors hcomm_mock_host_hooks hcomm_kit)
target_include_directories(hcomm_mock_rdmacm PRIVATE ../verbs)
target_include_directories(hcomm_mock_rdmacm SYSTEM PRIVATE ${MOCK_RDMACM_INCLUDE_DIRS})
set_target_properties(hcomm_mock_rdmacm PROPERTIES INSTALL_RPATH "$ORIGIN")
