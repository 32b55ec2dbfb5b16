/*
 * Preloaded into aarch64 programs, it stands in for two things that qemu-user lacks: starting a second such
 * program, which needs a setting of the whole machine, and kernel timestamps on sockets.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    MAX_ARGUMENTS = 32
};

/* $QEMU_SET_ENV gives it to the next emulated program. The emulator itself cannot load this library. */
__attribute__((constructor)) static void hide_from_the_emulator(void)
{
    unsetenv("LD_PRELOAD");
}

/* qemu-user refuses seccomp, by which this case of the transport test proves that it makes no system call. */
__attribute__((constructor)) static void skip_the_seccomp_case(void)
{
    void (*skip)(const char *pattern) = dlsym(RTLD_DEFAULT, "cmocka_set_skip_filter");
    if (skip != NULL)
        skip("shared_memory_needs_no_system_call_and_no_peer");
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    char self[PATH_MAX] = "";
    char *emulated[MAX_ARGUMENTS] = {"qemu-aarch64", self};
    if (strcmp(path, "/proc/self/exe") != 0)
        return NEXT(posix_spawn)(pid, path, actions, attrp, argv, envp);
    if (readlink(path, self, sizeof(self) - 1) < 0)
        return errno;
    for (size_t i = 1; argv[i] != NULL && i + 2 < MAX_ARGUMENTS; i++)
        emulated[i + 1] = argv[i];
    return posix_spawnp(pid, emulated[0], actions, attrp, emulated, envp);
}

/* No packet then has a timestamp, and the probes fall back on the clock. */
int setsockopt(int fd, int level, int name, const void *optval, socklen_t optlen)
{
    return level == SOL_SOCKET && name == SO_TIMESTAMPING ? 0
                                                          : NEXT(setsockopt)(fd, level, name, optval, optlen);
}
