/* SPDX-License-Identifier: Apache-2.0 */
/* Part of every program. A standard stream that the caller closed would become the first file or socket that
 * the program opens, and what it prints would land there. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 2
};

/* Input is empty and messages are dropped. Output stays unwritable, so that a lost result is still an error.
 */
__attribute__((constructor)) static void fill_closed_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF &&
            open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) != fd) {
            perror("a standard stream is closed, and /dev/null cannot take its place");
            _Exit(EXIT_CANNOT_RUN);
        }
    }
}
