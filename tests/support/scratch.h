/* SPDX-License-Identifier: Apache-2.0 */
/* Scratch folders, under TMPDIR, and the files in them. */
#ifndef TESTS_SCRATCH_H
#define TESTS_SCRATCH_H

#include "test.h"

/* The process's own folder: made at the first call, and removed when that process exits. */
const char *scratch_folder(void);

/* A further folder. scratch_remove() deletes it and frees the name, and gives 0 if all of it went. */
char *scratch_make(void);
int scratch_remove(char *folder);

/* For a test that has a folder of its own as its working directory. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* Makes the folders on the way. */
void scratch_write(const char *path, const char *text);
/* The file must exist. Free the result. */
char *scratch_read(const char *path);
bool scratch_has(const char *path);

#endif
