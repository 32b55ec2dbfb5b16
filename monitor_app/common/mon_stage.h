/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Files that belong together, written aside and then moved into their folder: all of them, or none. A process
 * has one stage at a time. Meanwhile, a signal that would end it waits for mon_stage_end().
 */
#ifndef MON_STAGE_H
#define MON_STAGE_H

#include "mon_base.h"

struct mon_stage;

/* Makes `folder` if need be. NULL on failure. */
struct mon_stage *mon_stage_begin(const char *folder, struct mon_error *err);

/* The folder to write in. */
const char *mon_stage_path(const struct mon_stage *stage);

/* Fails once such a signal has come, so that long work can stop early. */
bool mon_stage_go_on(struct mon_error *err);

/*
 * If `written`, each of `names` in turn replaces the folder's file, or removes it if the stage has none.
 * Otherwise, or if that fails, the folder is left as it was and `err` names its paths. Frees `stage`, which
 * may be NULL.
 */
bool mon_stage_end(struct mon_stage *stage, bool written, const char *const *names, size_t count,
                   struct mon_error *err);

#endif
