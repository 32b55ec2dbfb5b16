/* SPDX-License-Identifier: Apache-2.0 */
/* Child processes. */
#ifndef TESTS_CHILD_H
#define TESTS_CHILD_H

#include <sys/types.h>

#include "test.h"

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    CHILD_DEADLINE_S = 90,
    CHILD_HUNG = -1000, /* neither an exit status nor a signal */
};

/* As fork(), but it cannot fail. The child dies with the calling thread, dumps no core, and is ended by a
 * crash or a failed assertion, where CMocka would go on to the next test. */
pid_t child_fork(void);

/* In the child. Output is added to the files, which may be the same; NULL leaves a stream alone. */
void child_redirect(const char *out_path, const char *err_path);
_Noreturn void child_exec(const char *const *arguments);

/* Each gives the exit status, minus the signal that ended it, or CHILD_HUNG if it had to be killed. */
int child_wait_for(pid_t child, uint32_t deadline_s);
int child_wait(pid_t child);
int child_stop(pid_t child, int signal_number);
/* Starts a program, with its output as in child_redirect(), and waits. */
int child_run(const char *const *arguments, const char *out_path, const char *err_path);

#endif
