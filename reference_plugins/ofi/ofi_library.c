/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loads libfabric at the first endpoint. Linking it would cost every program that has this plugin in its
 * folder 0.2 s and six signal handlers, both from the constructors of the PSM libraries that it needs.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

#include "ofi.h"

struct ofi_library ofi_calls;
static char load_error[256];

static void *find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        snprintf(load_error, sizeof load_error, "it lacks %s", name);
    return symbol;
}

static void load(void)
{
    static const int taken[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    struct sigaction before[KIT_COUNT(taken)];
    for (size_t i = 0; i < KIT_COUNT(taken); i++)
        sigaction(taken[i], NULL, &before[i]);
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < KIT_COUNT(taken); i++)
        sigaction(taken[i], &before[i], NULL);
    if (!library) {
        snprintf(load_error, sizeof load_error, "%s", dlerror());
        return;
    }
    ofi_close_descriptors_on_exec(library);
    *(void **)&ofi_calls.getinfo = find(library, "fi_getinfo");
    *(void **)&ofi_calls.freeinfo = find(library, "fi_freeinfo");
    *(void **)&ofi_calls.dupinfo = find(library, "fi_dupinfo");
    *(void **)&ofi_calls.fabric = find(library, "fi_fabric");
    *(void **)&ofi_calls.strerror = find(library, "fi_strerror");
}

int32_t ofi_load_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error[0])
        return KIT_ERROR(HCCL_E_UNAVAIL, "cannot load libfabric: %s. Install it, or set LD_LIBRARY_PATH",
                         load_error);
    return HCCL_SUCCESS;
}

int32_t ofi_error(int result, const char *action)
{
    if (-result < FI_ERRNO_OFFSET)
        return kit_rdma_error(-result, "libfabric cannot %s", action);
    return KIT_ERROR(HCCL_E_NETWORK, "libfabric cannot %s: %s. FI_LOG_LEVEL=warn may say why", action,
                     ofi_calls.strerror(-result));
}
