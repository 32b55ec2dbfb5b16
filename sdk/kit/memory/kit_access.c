#include "kit_access.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kit_base.h"

/* PROCMAP_QUERY, from Linux 6.11. Unlike the text, its cost does not grow with the number of mappings. */
struct mapping_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags;
    uint64_t page_bytes, offset, inode;
    uint32_t major, minor, name_bytes, build_id_bytes;
    uint64_t name, build_id;
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)

enum {
    MAPPING_READABLE = 1,
    MAPPING_WRITABLE = 2,
    MAPPING_SHARED = 8,
    STAT_BLOCK_BYTES = 512,
    LINE_BYTES = PATH_MAX + 128,
    /* Linux 4.19 leaves a mapping out of the text if another thread unmaps an earlier one meanwhile. */
    READINGS = 8,
};

struct mapping {
    uint64_t end, flags, inode;
    const char *path;
};

struct survey {
    uint64_t reached, end; /* all before `reached` is sound */
    bool read_only;
    bool shared;
    bool unbacked; /* `reached` is mapped, but its file has no page for it */
};

/* The kernel makes the access, so a fault is an error code. At worst a waiter on the word wakes early. */
static bool touch_page(uint64_t page_address, bool writes)
{
    uint32_t nobody = 0;
    const long result = writes
                            ? syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page_address,
                                      FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0x7ff))
                            : syscall(SYS_futex, page_address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &nobody, 0);
    return result >= 0 || errno != EFAULT;
}

uint64_t kit_access_touch(uint64_t from, uint64_t to, bool writes)
{
    const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

    for (; from < to; from += page_bytes - from % page_bytes) {
        if (!touch_page(from - from % page_bytes, writes))
            return from;
    }
    return to;
}

/* These live on the kernel's own mount, which is never full. */
static bool is_shared_memory(const char *path)
{
    return strncmp(path, "/memfd:", 7) == 0 || strncmp(path, "/SYSV", 5) == 0 ||
           strcmp(path, "/dev/zero (deleted)") == 0 || strncmp(path, "[anon_shmem:", 12) == 0;
}

static uint64_t room_beside(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 && disk.f_blocks != 0 ? (uint64_t)disk.f_bfree * disk.f_frsize
                                                           : UINT64_MAX;
}

/* A page past the end of its file raises SIGBUS, and so does a hole for which the file system has no room. */
static uint64_t backed_until(const struct mapping *mapping, uint64_t from, uint64_t to)
{
    const uint64_t shared_write = MAPPING_SHARED | MAPPING_WRITABLE;
    bool may_lack_room = !is_shared_memory(mapping->path);
    struct stat file;

    if (mapping->inode == 0 || (may_lack_room && mapping->path[0] != '/'))
        return to;
    const bool writes = (mapping->flags & shared_write) == shared_write;
    if (may_lack_room && stat(mapping->path, &file) == 0 && file.st_ino == mapping->inode) {
        if (!S_ISREG(file.st_mode))
            return to; /* touching a device may have effects */
        const uint64_t used_bytes = (uint64_t)file.st_blocks * STAT_BLOCK_BYTES;
        const uint64_t room_bytes = room_beside(mapping->path);
        if (writes && to - from > used_bytes && to - from - used_bytes > room_bytes)
            return to - 1; /* trying would only fill the disk */
        /* Blocks past its end can hide holes, which matters only on a disk that is nearly full. */
        may_lack_room = used_bytes < (uint64_t)file.st_size || room_bytes < to - from;
    }
    if (kit_access_touch(to - 1, to, false) != to)
        return to - 1;
    return may_lack_room ? kit_access_touch(from, to, writes) : to;
}

/* The mapping holds `reached`. False if the survey cannot go on. */
static bool survey_mapping(struct survey *survey, const struct mapping *mapping)
{
    const uint64_t to = mapping->end < survey->end ? mapping->end : survey->end;

    if ((mapping->flags & MAPPING_READABLE) == 0)
        return false;
    survey->read_only = survey->read_only || (mapping->flags & MAPPING_WRITABLE) == 0;
    survey->shared =
        survey->shared || ((mapping->flags & MAPPING_SHARED) != 0 &&
                           strcmp(mapping->path, "/memfd:" KIT_ALLOCATION_NAME " (deleted)") != 0);
    survey->reached = backed_until(mapping, survey->reached, to);
    survey->unbacked = survey->reached != to;
    return !survey->unbacked;
}

/* False if this kernel cannot be asked. */
static bool ask_kernel(int maps_fd, struct survey *survey)
{
    while (survey->reached < survey->end) {
        char path[PATH_MAX] = "";
        struct mapping_query query = {.size = sizeof query,
                                      .address = survey->reached,
                                      .name_bytes = sizeof path,
                                      .name = (uintptr_t)path};
        if (ioctl(maps_fd, QUERY_MAPPING, &query) != 0)
            return errno == ENOENT;
        if (!survey_mapping(survey, &(struct mapping){query.end, query.flags, query.inode, path}))
            break;
    }
    return true;
}

/* `at` is at the rights, which the offset, the device, the inode and the path follow. */
static struct mapping parse_mapping(uint64_t end, char *at)
{
    char rights[5] = "";
    int skipped = 0;

    sscanf(at, "%4s %*s %*s%n", rights, &skipped);
    struct mapping mapping = {.end = end, .inode = strtoull(at + skipped, &at, 10)};
    mapping.flags = (rights[0] == 'r' ? MAPPING_READABLE : 0U) | (rights[1] == 'w' ? MAPPING_WRITABLE : 0U) |
                    (rights[3] == 's' ? MAPPING_SHARED : 0U);
    at[strcspn(at, "\n")] = '\0';
    mapping.path = at + strspn(at, " ");
    return mapping;
}

/* False if it met a gap. */
static bool read_text(FILE *maps, struct survey *survey)
{
    bool starts_line = true;
    char text[LINE_BYTES];

    while (survey->reached < survey->end && fgets(text, sizeof text, maps) != NULL) {
        char *at = text;
        const uint64_t first = starts_line ? strtoull(text, &at, 16) : 0;
        const uint64_t last = starts_line && *at == '-' ? strtoull(at + 1, &at, 16) : 0;
        starts_line = strchr(text, '\n') != NULL;
        if (last <= survey->reached)
            continue;
        if (first > survey->reached)
            return false;
        const struct mapping mapping = parse_mapping(last, at);
        if (!survey_mapping(survey, &mapping))
            return true;
    }
    return survey->reached >= survey->end;
}

/* Returns 0 or an errno value. */
static int survey_maps(struct survey *survey)
{
    FILE *maps = fopen("/proc/self/maps", "re");

    if (maps == NULL && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return errno;
    if (maps == NULL) {
        /* With no /proc, every page has to be tried. */
        const uint64_t writable_until = kit_access_touch(survey->reached, survey->end, true);
        survey->shared = true;
        survey->read_only = writable_until != survey->end;
        survey->reached = kit_access_touch(writable_until, survey->end, false);
        return 0;
    }
    if (!ask_kernel(fileno(maps), survey)) {
        for (int i = 0; i < READINGS && !read_text(maps, survey) && !ferror(maps); i++) {
            if (fseek(maps, 0, SEEK_SET) != 0 || fflush(maps) != 0)
                break;
        }
    }
    const int error = ferror(maps) ? errno : 0;
    fclose(maps);
    return error;
}

int32_t kit_access_check(const CommMem *mem, uint16_t *rights)
{
    struct survey survey = {.reached = (uintptr_t)mem->addr, .end = (uintptr_t)mem->addr + mem->size};

    *rights = 0;
    const int error = survey_maps(&survey);
    if (error != 0)
        return KIT_ERROR(error == ENOMEM ? HCCL_E_MEMORY : HCCL_E_SYSCALL,
                         "cannot read /proc/self/maps to check a registration: %s", kit_strerror(error));
    if (survey.reached < survey.end)
        return KIT_ERROR(HCCL_E_PARA, "%" PRIu64 " bytes at %p cannot be registered: 0x%" PRIx64 " %s",
                         mem->size, mem->addr, survey.reached,
                         survey.unbacked ? "is past the end of its file, or in a hole that has no room"
                                         : "is not readable memory");
    *rights = (uint16_t)(KIT_MAY_READ | KIT_MAY_TOUCH | (survey.read_only ? 0 : KIT_MAY_WRITE) |
                         (survey.shared ? KIT_MAY_ALIAS : 0));
    return HCCL_SUCCESS;
}
