#include "log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mon_file.h"

bool log_file_open(const char *path, struct mon_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool ok = fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0 && dup2(fd, STDERR_FILENO) >= 0;
    if (!ok)
        mon_error_set(err, "cannot write the log file %s: %s", path, strerror(errno));
    if (fd > STDERR_FILENO)
        close(fd);
    return ok;
}

void log_file_rotate_if_full(const char *path)
{
    struct stat status;
    struct mon_error err;
    if (fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    if (!mon_leads_to(AT_FDCWD, path, STDERR_FILENO) && log_file_open(path, &err)) {
        mon_log_info("the earlier log was removed, renamed or replaced");
        return;
    }
    if (status.st_size < LOG_FILE_MAX_BYTES)
        return;
    char *earlier = mon_format("%s.1", path);
    if ((rename(path, earlier) == 0 || errno == ENOENT) && log_file_open(path, &err))
        mon_log_info("earlier lines are in %s", earlier);
    else if (ftruncate(STDERR_FILENO, 0) == 0)
        mon_log_warning("earlier lines were dropped: the full log cannot be replaced by a new file");
    free(earlier);
}
