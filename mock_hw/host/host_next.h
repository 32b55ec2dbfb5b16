/* SPDX-License-Identifier: Apache-2.0 */
/* Standing in front of a function of libc's. */
#ifndef HOST_NEXT_H
#define HOST_NEXT_H

#include <dlfcn.h>
#include <string.h>

/*
 * Begins host_NAME, which is exported as NAME whatever the headers make of that name, and defines next_NAME()
 * to give libc's. That is looked up early where it can be, since a signal handler may be the first caller.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): types
#define HOST_FUNCTION(result, name, ...)                                               \
    typedef result name##_function(__VA_ARGS__);                                       \
    __attribute__((visibility("default"))) name##_function host_##name __asm__(#name); \
    static name##_function *next_##name(void)                                          \
    {                                                                                  \
        static void *_Atomic found;                                                    \
        name##_function *function;                                                     \
        if (found == NULL)                                                             \
            found = dlsym(RTLD_NEXT, #name);                                           \
        void *const address = found;                                                   \
        memcpy(&function, &address, sizeof(function));                                 \
        return function;                                                               \
    }                                                                                  \
    __attribute__((constructor)) static void find_##name(void)                         \
    {                                                                                  \
        next_##name();                                                                 \
        dlerror();                                                                     \
    }                                                                                  \
    result host_##name(__VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

#endif
