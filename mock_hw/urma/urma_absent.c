/* SPDX-License-Identifier: Apache-2.0 */
/* What the mock device lacks, of the calls that UMDK's own programs link. Their arguments are never read. */
#include "urma_mock.h"

static void explain(const char *call, const char *feature)
{
    ENGINE_LOCKED();
    engine_absent(call, feature);
}

#define ABSENT(feature, result, name, value) \
    result name(void);                       \
    result name(void)                        \
    {                                        \
        explain(#name, feature);             \
        return value;                        \
    }
#define NO_OBJECT(feature, name) ABSENT(feature, void *, name, NULL)
#define NO_STATUS(feature, name) ABSENT(feature, urma_status_t, name, URMA_FAIL)

#define SEPARATE "send or receive queues outside a jetty"
NO_OBJECT(SEPARATE, urma_create_jfs)
NO_OBJECT(SEPARATE, urma_import_jfr)
NO_OBJECT(SEPARATE, urma_import_jfr_ex)
NO_STATUS(SEPARATE, urma_delete_jfs)
NO_STATUS(SEPARATE, urma_unimport_jfr)
NO_STATUS(SEPARATE, urma_advise_jfr)
NO_STATUS(SEPARATE, urma_unadvise_jfr)
NO_STATUS(SEPARATE, urma_post_jfs_wr)
NO_STATUS(SEPARATE, urma_post_jfr_wr)
NO_STATUS(SEPARATE, urma_read)
NO_STATUS(SEPARATE, urma_write)
NO_STATUS(SEPARATE, urma_send)
NO_STATUS(SEPARATE, urma_recv)

#define ASYNCHRONOUS "asynchronous imports"
NO_OBJECT(ASYNCHRONOUS, urma_create_notifier)
NO_OBJECT(ASYNCHRONOUS, urma_import_jetty_async)
NO_STATUS(ASYNCHRONOUS, urma_delete_notifier)
NO_STATUS(ASYNCHRONOUS, urma_unimport_jetty_async)
NO_STATUS(ASYNCHRONOUS, urma_bind_jetty_async)
NO_STATUS(ASYNCHRONOUS, urma_unbind_jetty_async)
NO_STATUS(ASYNCHRONOUS, urma_ack_notify)
ABSENT(ASYNCHRONOUS, int, urma_wait_notify, -1)

#define OWN_PATHS "UBoE, or paths that the program sets up itself"
NO_OBJECT(OWN_PATHS, urma_get_net_addr_list)
ABSENT(OWN_PATHS, void, urma_free_net_addr_list, )
NO_STATUS(OWN_PATHS, urma_get_smac)
NO_STATUS(OWN_PATHS, urma_get_dmac)
NO_STATUS(OWN_PATHS, urma_set_tp_attr)
NO_STATUS(OWN_PATHS, urma_modify_tp)
ABSENT(OWN_PATHS, int, urma_get_tpn, -1)

NO_STATUS("advice", urma_advise_jetty)
NO_STATUS("advice", urma_unadvise_jetty)
NO_STATUS("bonding or vendor's commands", urma_user_ctl)

NO_OBJECT("provider to call directly", urma_mock_operation)

const void *ub_operations(void)
{
    static void *(*table[UB_OPERATION_SLOTS])(void);

    if (table[0] == NULL)
        for (size_t i = 0; i < KIT_COUNT(table); i++)
            table[i] = urma_mock_operation;
    return table;
}
