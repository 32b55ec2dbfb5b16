#include "kit_access.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "kit_base.h"

/* PROCMAP_QUERY, from Linux 6.11. Unlike the text, its cost does not grow with the number of mappings. */
struct mapping_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags;
    uint64_t unused[7];
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)

enum {
    MAPPING_READABLE = 1,
    MAPPING_WRITABLE = 2,
};

struct survey {
    uint64_t reached, end; /* all before `reached` is readable */
    bool read_only;
};

/* False if this kernel cannot be asked. */
static bool ask_kernel(int maps_fd, struct survey *survey)
{
    while (survey->reached < survey->end) {
        struct mapping_query query = {.size = sizeof query, .address = survey->reached};
        if (ioctl(maps_fd, QUERY_MAPPING, &query) != 0)
            return errno == ENOENT;
        if ((query.flags & MAPPING_READABLE) == 0)
            break;
        survey->read_only = survey->read_only || (query.flags & MAPPING_WRITABLE) == 0;
        survey->reached = query.end;
    }
    return true;
}

static void read_text(FILE *maps, struct survey *survey)
{
    bool starts_line = true;
    char text[256];

    while (survey->reached < survey->end && fgets(text, sizeof text, maps) != NULL) {
        char *at = text;
        const uint64_t first = starts_line ? strtoull(text, &at, 16) : 0;
        const uint64_t last = starts_line && *at == '-' ? strtoull(at + 1, &at, 16) : 0;
        starts_line = strchr(text, '\n') != NULL;
        if (last <= survey->reached)
            continue;
        if (first > survey->reached || strncmp(at, " r", 2) != 0)
            break;
        survey->read_only = survey->read_only || at[2] != 'w';
        survey->reached = last;
    }
}

static int32_t cannot_tell(int error)
{
    return KIT_ERROR(error == ENOMEM ? HCCL_E_MEMORY : HCCL_E_SYSCALL,
                     "cannot read /proc/self/maps to check a registration: %s", kit_strerror(error));
}

int32_t kit_access_check(const CommMem *mem, bool *read_only)
{
    struct survey survey = {.reached = (uintptr_t)mem->addr, .end = (uintptr_t)mem->addr + mem->size};
    FILE *maps = fopen("/proc/self/maps", "re");

    *read_only = false;
    if (maps == NULL)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? cannot_tell(errno) : HCCL_SUCCESS;
    if (!ask_kernel(fileno(maps), &survey))
        read_text(maps, &survey);
    const int error = ferror(maps) ? errno : 0;
    fclose(maps);
    if (error != 0)
        return cannot_tell(error);
    if (survey.reached < survey.end)
        return KIT_ERROR(HCCL_E_PARA,
                         "%" PRIu64 " bytes at %p cannot be registered: 0x%" PRIx64 " is not readable memory",
                         mem->size, mem->addr, survey.reached);
    *read_only = survey.read_only;
    return HCCL_SUCCESS;
}
