/* The calls that take no endpoint or channel. */
#include <stdatomic.h>

#include "abi_names.h"
#include "fw_home.h"
#include "fw_log.h"
#include "fw_registry.h"
#include "hcomm_nic.h"
#include "shm_plugin.h"

enum {
    MAX_THREADS = 1000,
    MAX_THREAD_NOTIFIES = 64
};

static int32_t check_thread_count(const char *function, uint32_t count)
{
    if (count == 0 || count > MAX_THREADS)
        return FW_ERROR(HCCL_E_PARA, "%s: threadNum[%u] is invalid, expected 1 to %d.", function, count,
                        MAX_THREADS);
    return HCCL_SUCCESS;
}

HcommResult HcommThreadAlloc(CommEngine engine, uint32_t threadNum, const uint32_t *notifyNumPerThread,
                             ThreadHandle *threads)
{
    static _Atomic uint64_t last_handle;

    if (notifyNumPerThread == NULL || threads == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: an argument is NULL.", __func__);
    if (check_thread_count(__func__, threadNum) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    if (notifyNumPerThread[0] > MAX_THREAD_NOTIFIES)
        return FW_ERROR(HCCL_E_PARA, "%s: notifyNumPerThread[%u] is above %d.", __func__,
                        notifyNumPerThread[0], MAX_THREAD_NOTIFIES);
    if (engine < COMM_ENGINE_CPU || engine > COMM_ENGINE_CCU || engine == COMM_ENGINE_AIV)
        return FW_ERROR(HCCL_E_PARA, "%s: engine[%d] has no threads: use COMM_ENGINE_CPU.", __func__,
                        (int)engine);
    for (uint32_t i = 0; i < threadNum; i++)
        threads[i] = atomic_fetch_add(&last_handle, 1) + 1;
    return HCCL_SUCCESS;
}

HcommResult HcommThreadFree(const ThreadHandle *threads, uint32_t threadNum)
{
    if (threads == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: the list is NULL.", __func__);
    return check_thread_count(__func__, threadNum);
}

int32_t HcommSetNotifyWaitTimeOut(float timeOut)
{
    if (!(timeOut >= 0 && (double)timeOut <= UINT32_MAX))
        return FW_ERROR(HCCL_E_PARA, "%s: %g is invalid, expected 0 to %u seconds.", __func__,
                        (double)timeOut, UINT32_MAX);
    fw_set_default_timeout_s((uint32_t)timeOut);
    return HCCL_SUCCESS;
}

HcommResult HcommNicMemAlloc(uint64_t size, void **addr)
{
    if (addr == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: the output is NULL.", __func__);
    if (size == 0)
        return FW_ERROR(HCCL_E_PARA, "%s: the size is 0.", __func__);
    return shm_allocate(size, addr);
}

HcommResult HcommNicMemFree(void *addr)
{
    return addr != NULL ? shm_free(addr) : HCCL_SUCCESS;
}

HcommResult HcommNicLoadOnly(const char *path)
{
    if (path == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: the path is NULL.", __func__);
    return fw_registry_load_only(path);
}

HcommResult HcommNicGetPlugin(CommProtocol protocol, const HcommNicPluginInfo **info, const char **path)
{
    const struct fw_plugin *plugin = fw_registry_find(protocol);
    if (plugin == NULL)
        return HCCL_E_NOT_FOUND;
    if (info != NULL)
        *info = plugin->info;
    if (path != NULL)
        *path = plugin->path;
    return HCCL_SUCCESS;
}

HcommResult HcommNicFindProtocol(const char *pluginName, CommProtocol *protocol)
{
    if (pluginName == NULL || protocol == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: an argument is NULL.", __func__);
    return fw_registry_find_name(pluginName, protocol) ? HCCL_SUCCESS : HCCL_E_NOT_FOUND;
}

void HcommNicLogSearch(void)
{
    fw_registry_log_search();
}

HcommResult HcommNicVisitPluginFolders(HcommNicFolderVisitor *visit, void *argument)
{
    if (visit == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: the visitor is NULL.", __func__);
    return fw_visit_own_folders(visit, argument) ? HCCL_SUCCESS : HCCL_E_NOT_FOUND;
}

HcommResult HcommNicGetExtension(CommProtocol protocol, const char *name, uint32_t version,
                                 const void **extension)
{
    if (name == NULL || extension == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: an argument is NULL.", __func__);
    const struct fw_plugin *plugin = fw_registry_find(protocol);
    if (plugin == NULL)
        return HCCL_E_NOT_FOUND;
    const void *table = fw_plugin_extension(plugin, name, version);
    if (table == NULL)
        return HCCL_E_NOT_SUPPORT;
    *extension = table;
    return HCCL_SUCCESS;
}

const char *HcommNicResultName(HcommResult result)
{
    const char *name = abi_result_name(result);
    return strcmp(name, "unknown") != 0 ? name : "UNKNOWN";
}
