/* Runs of hcomm-conform, for its tests. */
#ifndef RUNS_H
#define RUNS_H

#include <jansson.h>

#include "child.h"

#define CONFORM HCOMM_BUILD_DIR "/hcomm-conform"
#define SAMPLE_PATH(name) HCOMM_BUILD_DIR "/tests/conform/lib" name ".so"
#define SAMPLE(name) (SAMPLE_PATH(name))
#define SPECIMEN SAMPLE("specimen")
#define VERBS_SPECIMEN SAMPLE("verbs_specimen")
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct run {
    pid_t pid;
    int status; /* as child_wait() gives it */
    char *folder;
    char *out, *err, *junit, *file; /* `file` is what the specimen wrote */
    json_t *report;
};

/* The reports are asked for unless the first argument is --serve. The verbs specimen runs on the mock. */
void run_start(struct run *run, const char *traits, const char *const *arguments);

/* Waits for the end, reads what it wrote, and removes its folder. */
void run_finish(struct run *run);
void run_conform(struct run *run, const char *traits, const char *const *arguments);
void run_free(struct run *run);

/* The caller frees it. It is empty if the file is missing. */
char *run_read(const struct run *run, const char *name);

/* A rule's entry in the report of the first protocol. */
const json_t *run_rule(const struct run *run, const char *id);

/* The string at a path such as "failure.seen", or "". */
const char *text_at(const json_t *object, const char *path);

#endif
