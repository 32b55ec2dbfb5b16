/* The register of live handles, and reports of refused calls. */
#include "engine.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ABSENT_FEATURES = 64
};

union header {
    int type;
    max_align_t alignment;
};

static void *live_tree;
static size_t live_count;
static size_t refusal_count;
static size_t misuse_count;

static int by_address(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* Disguised, so that a leak checker does not take the register for a user of the object. */
static const void *key_of(const void *object)
{
    return (const void *)~(uintptr_t)object;
}

void *engine_new(size_t size, int type)
{
    union header *header = calloc(1, sizeof(*header) + size);
    if (header == NULL || tsearch(key_of(header + 1), &live_tree, by_address) == NULL) {
        free(header);
        errno = ENOMEM;
        return NULL;
    }
    header->type = type;
    live_count++;
    return header + 1;
}

void engine_delete(void *object)
{
    tdelete(key_of(object), &live_tree, by_address);
    live_count--;
    free((union header *)object - 1);
}

bool engine_is(const void *object, int type, const char *call)
{
    if (tfind(key_of(object), &live_tree, by_address) != NULL &&
        ((const union header *)object)[-1].type == type)
        return true;
    engine_refuse(EINVAL, call, "handle %p is null, destroyed or of another type", object);
    return false;
}

int engine_enter(const void *object, int type, const char *call)
{
    return engine_is(object, type, call) ? engine_call_fault(call) : EINVAL;
}

__attribute__((format(printf, 4, 0))) static void report(bool is_misuse, const char *call, const char *ending,
                                                         const char *format, va_list arguments)
{
    char reason[1100];

    vsnprintf(reason, sizeof(reason), format, arguments);
    fprintf(stderr, "hcomm-mock: %s: %s%s%s\n", call, reason, ending, is_misuse ? " [misuse]" : "");
    refusal_count++;
    misuse_count += is_misuse;
}

int engine_refuse(int error, const char *call, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(true, call, "", format, arguments);
    va_end(arguments);
    return errno = error;
}

int engine_decline(int error, const char *call, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(false, call, "", format, arguments);
    va_end(arguments);
    return errno = error;
}

int engine_absent(const char *call, const char *feature)
{
    static const char *explained[MAX_ABSENT_FEATURES];
    size_t at = 0;

    while (at < KIT_COUNT(explained) - 1 && explained[at] != NULL && strcmp(explained[at], feature) != 0)
        at++;
    if (explained[at] != NULL)
        return errno = EOPNOTSUPP;
    explained[at] = feature;
    return engine_decline(EOPNOTSUPP, call, "this device has no %s", feature);
}

int engine_frown(const struct engine_device *device, const char *call, const char *format, ...)
{
    const bool passes = engine_follows_soft_roce(device);
    va_list arguments;

    va_start(arguments, format);
    report(true, call, passes ? " (Soft-RoCE lets this pass; hardware need not)" : "", format, arguments);
    va_end(arguments);
    return passes ? 0 : (errno = EINVAL);
}

__attribute__((visibility("default"))) size_t hcomm_mock_live_objects(void)
{
    ENGINE_LOCKED();
    return live_count;
}

__attribute__((visibility("default"))) size_t hcomm_mock_refusals(void)
{
    ENGINE_LOCKED();
    return refusal_count;
}

__attribute__((visibility("default"))) size_t hcomm_mock_misuses(void)
{
    ENGINE_LOCKED();
    return misuse_count;
}
