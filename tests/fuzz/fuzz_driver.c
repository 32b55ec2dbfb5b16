/* Runs a fuzz target without libFuzzer: each seed as it is, then seeded mutations. Usage: RUNS SEED_FOLDER */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "test.h"

enum {
    MAX_SEEDS = 256,
    MAX_BYTES = 1 << 16
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *argc, char ***argv) __attribute__((weak));

static struct {
    uint8_t bytes[MAX_BYTES];
    size_t size;
} seeds[MAX_SEEDS];

/* In a block of its exact size, so that a sanitizer sees any over-read. */
static void run(const uint8_t *data, size_t size)
{
    uint8_t *exact = malloc(size > 0 ? size : 1);
    if (exact == NULL)
        abort();
    LLVMFuzzerTestOneInput(memcpy(exact, data, size), size);
    free(exact);
}

static size_t mutate(uint8_t *data, size_t size, uint64_t *state)
{
    static const char telling[] = "\0\1\x7f\x80\xff\n\t\"\\,:-.09e{}[]";
    const size_t at = size > 0 ? test_random(state) % size : 0;
    const size_t span = size > at ? 1 + test_random(state) % (size - at < 32 ? size - at : 32) : 0;

    switch (size > 0 ? test_random(state) % 8 : 8) {
    case 0:
    case 1:
        data[at] ^= (uint8_t)(1U << test_random(state) % 8);
        return size;
    case 2:
    case 3:
        data[at] = (uint8_t)telling[test_random(state) % (sizeof telling - 1)];
        return size;
    case 4:
        memset(data + at, 0xff, span < 8 ? span : 8);
        return size;
    case 5:
        memmove(data + at, data + at + span, size - at - span);
        return size - span;
    case 6:
        if (size + span > MAX_BYTES)
            return size;
        memmove(data + at + span, data + at, size - at);
        return size + span;
    case 7:
        return at;
    default:
        data[0] = (uint8_t)test_random(state);
        return 1;
    }
}

static size_t read_seeds(const char *folder)
{
    struct dirent **entries = NULL;
    const int entry_count = scandir(folder, &entries, NULL, alphasort);
    size_t count = 0;

    for (int i = 0; i < entry_count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        FILE *file = entries[i]->d_name[0] != '.' && count < MAX_SEEDS ? fopen(path, "rb") : NULL;
        if (file != NULL) {
            seeds[count].size = fread(seeds[count].bytes, 1, MAX_BYTES, file);
            count++;
            fclose(file);
        }
        free(entries[i]);
    }
    free(entries);
    return count;
}

int main(int argc, char **argv)
{
    static uint8_t data[MAX_BYTES];
    uint64_t state = 1;

    const size_t count = argc == 3 ? read_seeds(argv[2]) : 0;
    if (count == 0) {
        fprintf(stderr, "Usage: %s RUNS SEED_FOLDER, with at least one seed in it\n", argv[0]);
        return 2;
    }
    const unsigned long runs = strtoul(argv[1], NULL, 10);
    if (LLVMFuzzerInitialize != NULL)
        LLVMFuzzerInitialize(&argc, &argv);
    for (size_t i = 0; i < count; i++)
        run(seeds[i].bytes, seeds[i].size);
    for (unsigned long i = 0; i < runs; i++) {
        size_t size = seeds[i % count].size;
        memcpy(data, seeds[i % count].bytes, size);
        for (uint64_t steps = 1 + test_random(&state) % 4; steps > 0; steps--)
            size = mutate(data, size, &state);
        run(data, size);
    }
    printf("%zu seeds and %lu mutations passed\n", count, runs);
    return 0;
}
