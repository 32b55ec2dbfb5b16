/* SPDX-License-Identifier: Apache-2.0 */
#include "scratch.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char *own_folder;
static pid_t owner;

/* Aborts, as fuzzers and benchmarks call it outside any test. */
char *scratch_make(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = NULL;

    if (asprintf(&folder, "%s/hcomm-test.XXXXXX", parent != NULL && *parent != '\0' ? parent : "/tmp") < 0 ||
        mkdtemp(folder) == NULL) {
        perror("cannot make a scratch folder in TMPDIR");
        abort();
    }
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int scratch_remove(char *folder)
{
    const int result = nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return result;
}

static void remove_own_folder(void)
{
    if (getpid() == owner)
        scratch_remove(own_folder);
}

const char *scratch_folder(void)
{
    if (own_folder == NULL) {
        own_folder = scratch_make();
        owner = getpid();
        atexit(remove_own_folder);
    }
    return own_folder;
}

int scratch_enter(void **state)
{
    *state = scratch_make();
    return chdir(*state);
}

int scratch_leave(void **state)
{
    return chdir("/") == 0 ? scratch_remove(*state) : -1;
}

void scratch_write(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        char *folder = strndup(path, (size_t)(slash - path));
        mkdir(folder, 0755);
        free(folder);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

char *scratch_read(const char *path)
{
    char block[1 << 14], *text = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "re");

    if (file == NULL)
        fail_msg("cannot read %s: %s", path, strerror(errno));
    FILE *copy = open_memstream(&text, &size);
    assert_non_null(copy);
    while (!feof(file) && !ferror(file))
        fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
    assert_false(ferror(file));
    fclose(file);
    assert_int_equal(fclose(copy), 0);
    return text;
}

bool scratch_has(const char *path)
{
    return access(path, F_OK) == 0;
}
