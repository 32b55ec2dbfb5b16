#include "ub_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "kit_base.h"
#include "ub.h"

#define LIBRARY "liburma.so.0"

struct ub_library ub_urma;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;
static bool initialised_here;
static uint64_t users;

int ub_errno(urma_status_t status)
{
    return status == URMA_FAIL || status < 0 ? EIO : status;
}

/* liburma changes its layouts without a version, and a mismatch would be misread in silence. */
static int32_t check_layouts(void *library, HcommNicLogLevel level)
{
#ifdef HCOMM_URMA_MOCK_MARKER
    int64_t trusted = 0;
    const int32_t result = kit_option_int(&ub_options[UB_OPTION_TRUST_LIBRARY], &trusted);
    if (result != HCCL_SUCCESS || trusted != 0 || dlsym(library, HCOMM_URMA_MOCK_MARKER) != NULL)
        return result;
    kit_log(level, "this build is for the mock, and " LIBRARY " is not the mock: rebuild the plugin against "
                   "that library's headers");
    return HCCL_E_NOT_SUPPORT;
#else
    (void)library;
    (void)level;
    return HCCL_SUCCESS;
#endif
}

static int32_t find_calls(void *library, HcommNicLogLevel level)
{
#define UB_LIST_CALL(name) {"urma_" #name, &ub_urma.name},
    static const struct {
        const char *name;
        void *slot;
    } calls[] = {UB_CALLS(UB_LIST_CALL)};

    for (size_t i = 0; i < KIT_COUNT(calls); i++) {
        const void *function = dlsym(library, calls[i].name);
        if (function == NULL) {
            kit_log(level, LIBRARY " lacks %s: install UMDK 26.06 or later", calls[i].name);
            return HCCL_E_NOT_SUPPORT;
        }
        memcpy(calls[i].slot, &function, sizeof function);
    }
    return HCCL_SUCCESS;
}

/* An accepted library is never closed: its providers start threads. */
static int32_t load(HcommNicLogLevel level)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        kit_log(level, "%s: install UMDK, or try the program under hcomm-mock run", dlerror());
        return HCCL_E_UNAVAIL;
    }
    int32_t result = check_layouts(library, level);
    if (result == HCCL_SUCCESS)
        result = find_calls(library, level);
    loaded = result == HCCL_SUCCESS;
    if (!loaded)
        dlclose(library);
    return result;
}

static int32_t initialise(HcommNicLogLevel level)
{
    urma_init_attr_t attr = {0};
    const urma_status_t status = ub_urma.init(&attr);

    /* EEXIST: another user in this process did it, and will undo it. */
    initialised_here = status == URMA_SUCCESS;
    if (initialised_here || status == URMA_EEXIST)
        return HCCL_SUCCESS;
    kit_log(level, "cannot initialise liburma: %s; are its provider and the ubcore module installed?",
            kit_strerror(ub_errno(status)));
    return HCCL_E_UNAVAIL;
}

int32_t ub_library_acquire(bool quiet)
{
    const HcommNicLogLevel level = quiet ? HCOMM_NIC_LOG_INFO : HCOMM_NIC_LOG_ERROR;

    pthread_mutex_lock(&lock);
    int32_t result = loaded ? HCCL_SUCCESS : load(level);
    if (result == HCCL_SUCCESS && users == 0)
        result = initialise(level);
    if (result == HCCL_SUCCESS)
        users++;
    pthread_mutex_unlock(&lock);
    return result;
}

void ub_library_release(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0 && initialised_here)
        ub_urma.uninit();
    pthread_mutex_unlock(&lock);
}
