#include "fault_sites.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include "fault_state.h"

enum {
    BLOCK_SLOTS = 1 << 16,
    BLOCK_PROBES = 32
};

struct frame {
    const char *file;
    uint64_t offset;
};

struct stack {
    struct frame frames[FAULT_FRAMES];
    uint32_t count, wanted;
};

static struct fault_state *state; /* NULL in a process that is left alone */
static char program[256];
static const struct link_map *injector;
static uintptr_t loader_base;
static _Thread_local bool inside __attribute__((tls_model("initial-exec")));

/* No lock, as a process may fork at any time. */
static struct {
    const void *_Atomic block;
    struct frame owner;
    uint64_t site;
} blocks[BLOCK_SLOTS];

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

static bool listed(const char *list, const char *name)
{
    for (const char *at = list; *at != '\0'; at += *at == ',') {
        const size_t length = strcspn(at, ",");
        if (length == strlen(name) && memcmp(at, name, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static bool of_the_system(const char *path)
{
    static const char *const folders[] = {"/lib", "/usr/lib", "/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    }
    return false;
}

/* Keeps the project's own frames. The dynamic loader's calls get none: it aborts when some of them fail. */
static _Unwind_Reason_Code keep_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack *stack = argument;
    const uintptr_t address = _Unwind_GetIP(context) - 1;
    struct dl_find_object found;

    if (_dl_find_object((void *)address, &found) != 0 || found.dlfo_link_map->l_addr == loader_base)
        return _URC_END_OF_STACK;
    const struct link_map *map = found.dlfo_link_map;
    const char *file = map->l_name[0] != '\0' ? map->l_name : program;
    if (stack->count == 0 && listed(state->skipped_files, base_name(file)))
        return _URC_END_OF_STACK;
    if (map == injector || of_the_system(file))
        return _URC_NO_REASON;
    stack->frames[stack->count++] = (struct frame){file, address - map->l_addr};
    return stack->count < stack->wanted ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct stack callers(uint32_t wanted)
{
    struct stack stack = {.wanted = wanted};
    inside = true;
    _Unwind_Backtrace(keep_frame, &stack);
    inside = false;
    return stack;
}

static uint64_t mix(uint64_t hash, const char *text, uint64_t number)
{
    for (; *text != '\0'; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3U;
    hash = (hash ^ number) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

static struct fault_site *site_of(uint64_t id)
{
    for (uint64_t i = 0; i < FAULT_SITES; i++) {
        struct fault_site *site = &state->sites[(id + i) % FAULT_SITES];
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&site->id, &held, id) || held == id)
            return site;
    }
    abort();
}

static void publish(struct fault_frame *to, const struct frame *from)
{
    snprintf(to->file, sizeof to->file, "%s", from->file);
    to->offset = from->offset;
}

bool fault_strikes(const char *call, int error)
{
    if (state == NULL || inside || !state->run.armed || state->run.failed_pid != 0 ||
        listed(state->skipped_calls, call))
        return false;
    const struct stack stack = callers(FAULT_FRAMES);
    if (stack.count == 0)
        return false;
    uint64_t id = mix(1, call, 0);
    for (uint32_t i = 0; i < stack.count && i < state->depth; i++)
        id = mix(id, base_name(stack.frames[i].file), stack.frames[i].offset);
    if (state->only_site != 0 && id != state->only_site)
        return false;

    struct fault_site *site = site_of(id);
    int32_t nobody = 0;
    if (site->seen_in_run++ < site->failed || site->failed >= state->hits ||
        !atomic_compare_exchange_strong(&state->run.failed_pid, &nobody, getpid()))
        return false;
    site->failed++;
    state->run.site = id;
    state->run.error = error;
    snprintf(state->run.call, sizeof state->run.call, "%s", call);
    for (uint32_t i = 0; i < stack.count; i++)
        publish(&state->run.frames[i], &stack.frames[i]);
    errno = error;
    return true;
}

static size_t block_slot(const void *block, size_t probe)
{
    return (mix(0, "", (uintptr_t)block >> 4) + probe) % BLOCK_SLOTS;
}

void *fault_block_taken(void *block)
{
    if (state == NULL || inside || !state->count_blocks || block == NULL)
        return block;
    const struct stack stack = callers(1);
    for (size_t i = 0; i < BLOCK_PROBES && stack.count > 0; i++) {
        const void *none = NULL;
        if (atomic_compare_exchange_strong(&blocks[block_slot(block, i)].block, &none, block)) {
            blocks[block_slot(block, i)].owner = stack.frames[0];
            blocks[block_slot(block, i)].site =
                mix(2, base_name(stack.frames[0].file), stack.frames[0].offset);
            break;
        }
    }
    return block;
}

void fault_block_returned(const void *block)
{
    if (state == NULL || !state->count_blocks || block == NULL)
        return;
    for (size_t i = 0; i < BLOCK_PROBES; i++) {
        if (blocks[block_slot(block, i)].block == block) {
            blocks[block_slot(block, i)].block = NULL;
            return;
        }
    }
}

static uint32_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    uint32_t count = 0;
    while (folder != NULL && readdir(folder) != NULL)
        count++;
    if (folder != NULL)
        closedir(folder);
    return count;
}

/* Site by site, so that a leak cannot hide behind a table that a failed run never came to allocate. */
static uint32_t count_excess_blocks(void)
{
    static uint32_t held[FAULT_SITES];
    uint32_t excess = 0;

    fault_block_returned(stdout->_IO_buf_base);
    for (size_t i = 0; i < BLOCK_SLOTS && state->count_blocks; i++) {
        const struct frame *owner = &blocks[i].owner;
        struct fault_site *site = blocks[i].block != NULL ? site_of(blocks[i].site) : NULL;
        if (site == NULL || ++held[site - state->sites] <= site->blocks_kept)
            continue;
        if (!state->run.armed)
            site->blocks_kept++;
        else if (excess++ < FAULT_FRAMES)
            publish(&state->run.held_blocks[excess - 1], owner);
    }
    return excess;
}

static void count_what_is_held(int status, void *unused)
{
    (void)status, (void)unused;
    if (state->run.armed && state->run.failed_pid != getpid())
        return;
    inside = true;
    uint32_t held[FAULT_RESOURCES] = {count_excess_blocks(), count_entries("/proc/self/fd"),
                                      count_entries("/proc/self/task")};
    /* A joined thread stays listed for a moment. */
    for (int i = 0; i < 200 && held[FAULT_THREADS] > 3; i++) {
        usleep(500);
        held[FAULT_THREADS] = count_entries("/proc/self/task");
    }
    for (int i = 0; i < FAULT_RESOURCES; i++) {
        if (held[i] > state->run.held_at_exit[i])
            state->run.held_at_exit[i] = held[i];
    }
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv(FAULT_STATE_VARIABLE);
    struct dl_find_object self;

    if (path == NULL || readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        _dl_find_object(program, &self) != 0)
        return;
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    struct fault_state *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (shared == MAP_FAILED || (shared->programs[0] != '\0' ? !listed(shared->programs, base_name(program))
                                                             : of_the_system(program)))
        return;
    injector = self.dlfo_link_map;
    loader_base = getauxval(AT_BASE);
    /* Registered this early, it runs after every destructor. */
    on_exit(count_what_is_held, NULL);
    state = shared;
}
