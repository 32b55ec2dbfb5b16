#include "program.h"

#include <errno.h>
#include <event2/event.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "mon_base.h"

static void *resize(void *memory, size_t size)
{
    return mon_realloc(memory, size, 1);
}

static void *crypto_allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return mon_malloc(size);
}

static void *crypto_resize(void *memory, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return resize(memory, size);
}

static void crypto_free(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    free(memory);
}

/* libevent would end with status 1, which here means a bad link. It has logged the cause. */
static void on_event_fatal(int cause)
{
    (void)cause;
    _Exit(MON_EXIT_MISUSE);
}

int program_run(int (*command)(int argc, char **argv), int argc, char **argv)
{
    json_set_alloc_funcs(mon_malloc, free);
    event_set_mem_functions(mon_malloc, resize, free);
    event_set_fatal_callback(on_event_fatal);
    CRYPTO_set_mem_functions(crypto_allocate, crypto_resize, crypto_free);

    int status = command(argc, argv);
    const char *cause = fflush(stdout) != 0 ? strerror(errno) : "an earlier write failed";
    if (!ferror(stdout) || status != MON_EXIT_GOOD)
        return status;
    mon_log_error("cannot write to standard output: %s", cause);
    return MON_EXIT_MISUSE;
}
