/* SPDX-License-Identifier: Apache-2.0 */
/* Registrations as applications make them: slices of an arena, and a heap of more than 4 GiB. */
#include <sys/mman.h>
#include <unistd.h>

#include "cf_cases.h"

#define GIB (UINT64_C(1) << 30)

enum {
    UNIT_BYTES = 4 * CF_KIB,
    ARENA_BYTES = 8 * UNIT_BYTES,
    WINDOW_BYTES = 64 * CF_KIB, /* a whole number of pages everywhere */
    FILLER_BYTES = 8 * CF_MIB
};

static struct cf_region shared[2];

/* Writes and reads all of region 1, and then its end, from both sides. */
static void cross_view(struct cf_world *w)
{
    for (uint32_t i = 0; i < 8; i++) {
        uint64_t size = w->regions[1].size, bytes = i < 4 ? size : 100;

        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        struct cf_op *op = cf_add(w, cf_copier(w, i & 2), i % 2, bytes);
        op->regions[CF_CLIENT] = op->regions[CF_SERVER] = 1;
        op->offsets[CF_CLIENT] = op->offsets[CF_SERVER] = size - bytes;
        cf_run(w);
    }
}

static const struct shape {
    const char *name;
    uint64_t starts[2], units[2]; /* in the order of registration */
} shapes[] = {
    {"a longer one with the same start", {0, 0}, {1, 8}},
    {"a shorter one with the same start", {0, 0}, {8, 1}},
    {"a slice of the first", {0, 3}, {8, 2}},
    {"one that holds the first", {3, 0}, {2, 8}},
    {"one that overlaps the first's end", {0, 3}, {5, 5}},
    {"one that overlaps the first's start", {3, 0}, {5, 5}},
    {"the same range again", {2, 2}, {4, 4}},
};

static void use_registration(struct cf_world *w, const struct shape *shape, uint32_t which)
{
    cf_add_view(w, 1, &shared[which], (const uint64_t[]){0, 0}, shape->units[which] * UNIT_BYTES);
    cross_view(w);
    cf_drop_region(w, 1);
}

/* Returns how the plugin refused them, or "". */
static struct cf_text share_both(struct cf_world *w, const struct shape *shape, uint8_t *arena)
{
    struct cf_text refusal = {""};

    cf_open_endpoints(w);
    cf_add_region(w, 0, 2 * CF_USUAL_BYTES, 0);
    for (uint32_t i = 0; i < 2 && !refusal.text[0]; i++)
        refusal =
            cf_share(w, &shared[i], arena + shape->starts[i] * UNIT_BYTES, shape->units[i] * UNIT_BYTES);
    return refusal;
}

static void close_shared(struct cf_world *w)
{
    cf_meet_helping(w);
    cf_destroy_channel(w, 0);
    cf_unshare(w, &shared[1]);
    cf_unshare(w, &shared[0]);
    cf_close_all(w);
}

void cf_case_overlap(struct cf_world *w)
{
    uint8_t *arena = cf_map(ARENA_BYTES);

    for (const struct shape *shape = shapes; shape < shapes + CF_COUNT(shapes); shape++) {
        cf_hint(cf_format("the second registration was %s", shape->name).text);
        struct cf_text refusal = share_both(w, shape, arena);
        if (refusal.text[0]) {
            cf_leave_out(CF_REFUSED, "the plugin refuses registrations that overlap: for %s, %s", shape->name,
                         refusal.text);
        } else {
            cf_connect(w, 0);
            use_registration(w, shape, 0);
            use_registration(w, shape, 1);
        }
        close_shared(w);
    }
}

void cf_case_outlives(struct cf_world *w)
{
    uint8_t *arena = cf_map(ARENA_BYTES);

    for (uint32_t i = 0; i < 2 * CF_COUNT(shapes); i++) {
        const struct shape *shape = &shapes[i / 2];

        cf_hint(cf_format("the second registration was %s, and the %s was withdrawn", shape->name,
                          i % 2 ? "second" : "first")
                    .text);
        struct cf_text refusal = share_both(w, shape, arena);
        if (refusal.text[0])
            cf_fail("both registrations are accepted", "%s", refusal.text);
        cf_connect(w, 0);
        /* So that anything which the plugin caches is of the one that goes. */
        cf_add_view(w, 1, &shared[i % 2], (const uint64_t[]){0, 0}, shape->units[i % 2] * UNIT_BYTES);
        for (uint32_t side = 0; side < 2; side++) {
            struct cf_op *op = cf_add(w, cf_copier(w, false), side, 64);
            op->regions[CF_CLIENT] = op->regions[CF_SERVER] = 1;
            op->offsets[CF_CLIENT] = op->offsets[CF_SERVER] = 0;
            cf_run(w);
        }
        cf_drop_region(w, 1);
        w->checks_teardown = true;
        cf_unshare(w, &shared[i % 2]);
        cf_meet();
        use_registration(w, shape, !(i % 2));
        close_shared(w);
        w->checks_teardown = false;
    }
}

static void map_over(uint8_t *start, uint64_t bytes, int fd)
{
    if (mmap(start, bytes, PROT_READ | PROT_WRITE,
             MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), fd, 0) == MAP_FAILED)
        cf_system_failed("map a sparse region");
}

/* A device pins every page, so what lies between the windows is the same few pages over and over. */
static uint8_t *map_sparse(uint64_t bytes, const uint64_t *windows, uint32_t count)
{
    uint8_t *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int filler = memfd_create("filler", MFD_CLOEXEC);

    if (start == MAP_FAILED)
        cf_omit(CF_UNSEEN, "the suite may not map 4 GiB of addresses: raise ulimit -v");
    if (filler < 0 || ftruncate(filler, FILLER_BYTES) != 0)
        cf_system_failed("map a sparse region");
    for (uint64_t at = 0; at < bytes; at += FILLER_BYTES)
        map_over(start + at, FILLER_BYTES, filler);
    close(filler);
    for (uint32_t i = 0; i < count; i++)
        map_over(start + windows[i] / WINDOW_BYTES * WINDOW_BYTES, 2 * WINDOW_BYTES, -1);
    return start;
}

/* The server's region is the large one, so its transfers have a local offset past 4 GiB, and the client's a
 * remote one. The last window, cut to 32 bits, is the first. */
void cf_case_sparse(struct cf_world *w)
{
    static const uint64_t windows[] = {4 * WINDOW_BYTES, 2 * GIB - WINDOW_BYTES / 2,
                                       4 * GIB - WINDOW_BYTES / 2, 4 * GIB + 4 * WINDOW_BYTES};
    uint64_t bytes = w->side == CF_SERVER ? 4 * GIB + FILLER_BYTES : 2 * WINDOW_BYTES;
    uint8_t *start = w->side == CF_SERVER ? map_sparse(bytes, windows, CF_COUNT(windows)) : cf_map(bytes);

    cf_open_endpoints(w);
    cf_add_region(w, 0, 2 * CF_USUAL_BYTES, 0);
    cf_hint("the server had registered more than 4 GiB");
    cf_set_patience(CF_PATIENCE_LENGTHY); /* a million pages are pinned, and later released */
    struct cf_text refusal = cf_share(w, &shared[0], start, bytes);
    if (refusal.text[0])
        cf_omit(CF_REFUSED, "the plugin refuses a region of over 4 GiB, which may be for ulimit -l: %s",
                refusal.text);
    cf_connect(w, 0);
    cf_set_patience(CF_PATIENCE_LONELY);
    cf_add_view(w, 2, &shared[0], (const uint64_t[]){WINDOW_BYTES, windows[0]}, WINDOW_BYTES);
    for (uint32_t i = 1; i < CF_COUNT(windows); i++) {
        cf_hint(
            cf_format("the server's region 1 starts %#lx bytes into a registration, and its region 2 %#lx",
                      windows[i], windows[0])
                .text);
        cf_add_view(w, 1, &shared[0], (const uint64_t[]){0, windows[i]}, WINDOW_BYTES);
        cross_view(w);
        cf_drop_region(w, 1);
    }
    cf_set_patience(CF_PATIENCE_LENGTHY);
    close_shared(w);
}
