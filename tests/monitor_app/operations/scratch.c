#include "scratch.h"

#include <ftw.h>
#include <string.h>
#include <unistd.h>

#include "mon_file.h"

int scratch_enter(void **state)
{
    char *folder = mon_strdup("/tmp/hcomm-operations-XXXXXX");
    *state = folder;
    return mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

int scratch_leave(void **state)
{
    int result = chdir("/") == 0 ? nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
    free(*state);
    return result;
}

void scratch_write(const char *path, const char *text)
{
    struct mon_error err;
    char *folder = mon_format("./%s", path);
    *strrchr(folder, '/') = '\0';
    assert_true(mon_make_directories(folder, 0755, &err));
    free(folder);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

char *scratch_read(const char *path)
{
    struct mon_error err;
    char *text = NULL;
    size_t size = 0;
    if (!mon_read_file(path, 1 << 28, &text, &size, &err))
        fail_msg("%s", err.text);
    return text;
}

bool scratch_has(const char *path)
{
    return access(path, F_OK) == 0;
}

size_t count_matches(const char *text, const char *wanted)
{
    size_t count = 0;
    for (; (text = strstr(text, wanted)) != NULL; text++)
        count++;
    return count;
}
