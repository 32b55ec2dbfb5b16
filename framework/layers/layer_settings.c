/* HCOMM_NIC_LAYERS. */
#include "layer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kit_fork.h"

static const struct {
    const char *name;
    enum layer_bit bit;
    int32_t (*start)(void);
} known[] = {
    {"validate", LAYER_VALIDATE, layer_validate_start},
    {"stats", LAYER_STATS, NULL},
    {"fault", LAYER_FAULT, layer_fault_start},
    /* Last, so that a wrong setting leaves no file behind. */
    {"trace", LAYER_TRACE, layer_trace_start},
};

enum {
    KNOWN_COUNT = KIT_COUNT(known)
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
KIT_HOLD_ACROSS_FORK(lock);
static _Atomic uint32_t enabled;

static uint32_t bit_of(const char *name, size_t length)
{
    for (size_t i = 0; i < KNOWN_COUNT; i++)
        if (strlen(known[i].name) == length && strncasecmp(known[i].name, name, length) == 0)
            return known[i].bit;
    layer_log(
        HCOMM_NIC_LOG_ERROR, "layers", NULL,
        "HCOMM_NIC_LAYERS: there is no layer \"%.*s\"; the layers are validate, trace, stats and fault.",
        (int)length, name);
    return 0;
}

bool layer_settings_parse(const char *list, uint32_t *layers)
{
    static const char separators[] = ", \t";

    *layers = 0;
    while (*(list += strspn(list, separators)) != '\0') {
        const size_t length = strcspn(list, separators);
        const uint32_t bit = bit_of(list, length);
        if (bit == 0)
            return false;
        *layers |= bit;
        list += length;
    }
    return true;
}

static int32_t start(const char *list)
{
    uint32_t wanted = 0;

    if (!layer_settings_parse(list, &wanted))
        return HCCL_E_PARA;
    for (size_t i = 0; i < KNOWN_COUNT; i++) {
        const int32_t result =
            (wanted & known[i].bit) != 0 && known[i].start != NULL ? known[i].start() : HCCL_SUCCESS;
        if (result != HCCL_SUCCESS)
            return result;
    }
    enabled = wanted;
    return HCCL_SUCCESS;
}

int32_t layer_settings_load(uint32_t *layers)
{
    const char *list = secure_getenv("HCOMM_NIC_LAYERS"); /* a trace is written where the caller says */
    int32_t result = HCCL_SUCCESS;

    if (list != NULL && enabled == 0) {
        pthread_mutex_lock(&lock);
        if (enabled == 0)
            result = start(list);
        pthread_mutex_unlock(&lock);
    }
    *layers = enabled;
    return result;
}

uint32_t layer_enabled(void)
{
    return enabled;
}
