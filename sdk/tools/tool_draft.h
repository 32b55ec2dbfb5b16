/* SPDX-License-Identifier: Apache-2.0 */
/* A file that is written aside and takes its name only when it is whole. Failures set errno. */
#ifndef TOOL_DRAFT_H
#define TOOL_DRAFT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

enum tool_existing {
    TOOL_REPLACE, /* the name, even if it is a link */
    TOOL_REFUSE,  /* with EEXIST */
};

struct tool_draft {
    FILE *file;
    const char *path;
    char aside[PATH_MAX];
};

/* `path` must outlive the draft. The new file grants no right that the one it replaces withheld. */
bool tool_draft_open(struct tool_draft *draft, const char *path, mode_t mode);

/* Each closes the draft and leaves nothing aside. A write to `file` that failed fails the commit. */
bool tool_draft_commit(struct tool_draft *draft, enum tool_existing existing);
void tool_draft_discard(struct tool_draft *draft);

/* Whether both exist and are one file, by whatever links. */
bool tool_is_same_file(const char *one, const char *other);

#endif
