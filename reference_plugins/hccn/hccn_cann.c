#include "hccn_cann.h"

#include <dlfcn.h>
#include <string.h>

#include "kit_diag.h"

#define ADVICE "; source CANN's set_env.sh, or put its lib64 on LD_LIBRARY_PATH"

static bool bind_symbol(void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);
    memcpy(slot, &symbol, sizeof symbol);
    return symbol != NULL;
}

static int32_t open_rping(void **library)
{
    /* Some versions resolve only with libhccl.so loaded; newer ones document libhcomm.so. */
    static const char *const names[] = {"libhccl_plf.so", "libhccl.so", "libhcomm.so"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        *library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
        if (*library != NULL && dlsym(*library, "HccnRpingInit") != NULL)
            return HCCL_SUCCESS;
        if (i == 0)
            kit_diag_set_error("cannot load RPing: %s" ADVICE, dlerror());
    }
    return HCCL_E_UNAVAIL;
}

static int32_t load(struct hccn_cann *cann)
{
    void *runtime = dlopen("libascendcl.so", RTLD_NOW | RTLD_LOCAL), *rping;
    if (runtime == NULL)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot load CANN: %s" ADVICE, dlerror());
    if (open_rping(&rping) != HCCL_SUCCESS)
        return HCCL_E_UNAVAIL;
    bind_symbol(runtime, "rtGetDeviceIndexByPhyId", &cann->logical_id);
    bind_symbol(rping, "HccnRpingAddTargetWithCfg", &cann->add_with_config);
    bind_symbol(rping, "HccnRpingGetPayload", &cann->payload);
    if (bind_symbol(runtime, "aclrtSetDevice", &cann->set_device) &&
        bind_symbol(rping, "HccnRpingInit", &cann->init) &&
        bind_symbol(rping, "HccnRpingDeinit", &cann->deinit) &&
        bind_symbol(rping, "HccnRpingAddTarget", &cann->add) &&
        bind_symbol(rping, "HccnRpingRemoveTarget", &cann->remove) &&
        bind_symbol(rping, "HccnRpingBatchPingStart", &cann->start) &&
        bind_symbol(rping, "HccnRpingBatchPingStop", &cann->stop) &&
        bind_symbol(rping, "HccnRpingGetResult", &cann->result))
        return HCCL_SUCCESS;
    return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "this CANN cannot probe: %s; install 8.0 or later", dlerror());
}

int32_t hccn_cann_load(const struct hccn_cann **cann)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct hccn_cann loaded;
    static bool ready;
    pthread_mutex_lock(&lock);
    const int32_t result = ready ? HCCL_SUCCESS : load(&loaded);
    ready = result == HCCL_SUCCESS;
    pthread_mutex_unlock(&lock);
    *cann = &loaded;
    return result;
}
