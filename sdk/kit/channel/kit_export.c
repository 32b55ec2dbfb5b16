/* SPDX-License-Identifier: Apache-2.0 */
/* Behind KIT_EXPORT_PLUGIN: joins a plugin's table to the engine of its level. */
#include <pthread.h>

#include "diag_common.h"
#include "kit_rdma_private.h"
#include "kit_runtime.h"
#include "kit_stream_engine.h"

static _Atomic(const struct kit_plugin *) exported;
static const struct kit_runtime *runtime;
static const HcommNicDiagOps *diag_ops;

static void build_runtime(void)
{
    const struct kit_plugin *plugin = exported;

    if ((plugin->rdma != NULL) + (plugin->stream != NULL) + (plugin->transport != NULL) > 1) {
        runtime = kit_runtime_build(plugin, NULL, "it has more than one of `rdma`, `stream` and `transport`");
    } else if (diag_problem(plugin->diag) != NULL) {
        runtime = kit_runtime_build(plugin, NULL, diag_problem(plugin->diag));
    } else if (plugin->rdma != NULL) {
        runtime = kit_runtime_build(plugin, &kit_rdma_transport, kit_rdma_problem(plugin->rdma));
    } else if (plugin->stream != NULL) {
        const struct kit_transport transport = kit_carrier_transport(plugin->stream);
        runtime = kit_runtime_build(plugin, &transport, kit_carrier_problem(plugin));
    } else {
        runtime = kit_runtime_build(plugin, plugin->transport, NULL);
    }
    if (plugin->diag != NULL)
        diag_ops = diag_ops_of(plugin);
}

static const struct kit_runtime *runtime_of(const struct kit_plugin *plugin)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    exported = plugin;
    pthread_once(&once, build_runtime);
    return runtime;
}

const HcommNicPluginInfo *kit_export_info(const struct kit_plugin *plugin)
{
    return &runtime_of(plugin)->info;
}

const void *kit_export_extension(const struct kit_plugin *plugin, const char *name, uint32_t version)
{
    if (name != NULL && strcmp(name, HCOMM_NIC_DIAG_NAME) == 0 && version == HCOMM_NIC_DIAG_VERSION)
        return runtime_of(plugin)->problem == NULL ? diag_ops : NULL;
    return kit_runtime_caps(runtime_of(plugin), name, version);
}

int32_t kit_export_endpoint(const struct kit_plugin *plugin, const EndpointDesc *desc, void **ctx,
                            HcommNicEndpointOps **ops)
{
    return kit_create_endpoint(runtime_of(plugin), desc, ctx, ops);
}
