/* hcomm-mock: checks a fabric file, puts the mock hardware on the search paths, and becomes the command. */
#include "check_fabric.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    EXIT_MISUSE = 2
};

static const char usage[] =
    "Usage: hcomm-mock run [--fabric FILE] -- COMMAND...\n"
    "\n"
    "Runs COMMAND with the mock libibverbs, liburma, hccn_tool and RPing in place of the real ones.\n"
    "It needs no root and no kernel module.\n"
    "\n"
    "  --fabric FILE  a JSON file of devices, faults and the simulated network\n"
    "                 (default: $" MOCK_FABRIC_ENV ", or one device of each kind on 127.0.0.1)\n"
    "  --help         show this text\n"
    "  --version      show the version\n"
    "\n"
    "Exit status: that of COMMAND, or 2 if it could not be started.\n"
    "Example: hcomm-mock run -- ibv_devinfo\n";

__attribute__((format(printf, 1, 2), noreturn)) static void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("hcomm-mock: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_MISUSE);
}

static void set(const char *name, const char *value, bool replace)
{
    if (setenv(name, value, replace) != 0)
        give_up("cannot set %s: %s", name, strerror(errno));
}

static void prepend(const char *name, const char *folder, const char *subfolder, const char *fallback)
{
    const char *old = getenv(name);
    char *value;

    if (old == NULL || old[0] == '\0')
        old = fallback;
    if (asprintf(&value, "%s%s%s%s", folder, subfolder, old[0] != '\0' ? ":" : "", old) < 0)
        give_up("out of memory");
    set(name, value, true);
    free(value);
}

/* The program is beside lib/ in a build tree, and in bin/ once installed. */
static void use_mocks(void)
{
    static const char *const places[] = {"lib/hcomm_mock", "../lib/hcomm_mock"};
    char program[PATH_MAX];
    char place[PATH_MAX + 32];
    char folder[PATH_MAX];
    const char *home;

    if (realpath("/proc/self/exe", program) == NULL)
        give_up("cannot find my own folder through /proc/self/exe: %s", strerror(errno));
    home = dirname(program);
    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
        snprintf(place, sizeof(place), "%s/%s", home, places[i]);
        if (realpath(place, folder) == NULL) {
            if (errno != ENOENT && errno != ENOTDIR)
                give_up("cannot use %s: %s", place, strerror(errno));
            continue;
        }
        if (strpbrk(folder, ":;") != NULL)
            give_up("a search path cannot hold %s; move it to a folder without ':' or ';' in its name",
                    folder);
        prepend("LD_LIBRARY_PATH", folder, "", "");
        prepend("PATH", folder, "/bin", "/usr/local/bin:/usr/bin:/bin");
        return;
    }
    give_up("the mock libraries are not in %s/lib/hcomm_mock or %s; build or install them", home, place);
}

/* The mock enforces the limit itself. This lets the command's error message name the same one. */
static void show_memlock_limit(uint64_t bytes)
{
    struct rlimit limit;
    if (bytes == UINT64_MAX || getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return;
    if (bytes > limit.rlim_max) {
        fprintf(stderr,
                "hcomm-mock: the memlock fault holds, but is above the hard limit, so programs will name "
                "ulimit -l as the limit in force\n");
        return;
    }
    limit.rlim_cur = bytes;
    setrlimit(RLIMIT_MEMLOCK, &limit);
}

static void use_fabric(const char *file)
{
    static struct mock_hardware hardware;
    struct mock_config config;
    char absolute[PATH_MAX];
    struct stat status;

    if (stat(file, &status) == 0 && !S_ISREG(status.st_mode))
        give_up("%s: the fabric must be a regular file, since every process reads it", file);
    mock_exit_without_memory("hcomm-mock", EXIT_MISUSE);
    if (mock_config_load(&config, file))
        mock_check_fabric(&config, &hardware);
    mock_config_free(&config);
    if (mock_config_error(&config) != NULL)
        give_up("%s", mock_config_error(&config));
    if (realpath(file, absolute) == NULL)
        give_up("%s: %s", file, strerror(errno));
    set(MOCK_FABRIC_ENV, absolute, true);
    show_memlock_limit(hardware.memlock_bytes);
}

static void name_the_run(void)
{
    struct timespec now;
    char id[40];

    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(id, sizeof(id), "%x-%" PRIx64, (unsigned)getpid(), (uint64_t)now.tv_nsec);
    set(MOCK_RUN_ID_ENV, id, false);
}

static void answer_if_asked(const char *argument)
{
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        fputs(usage, stdout);
    else if (strcmp(argument, "--version") == 0)
        puts("hcomm-mock " HCOMM_NIC_VERSION_STRING);
    else
        return;
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const char joined[] = "--fabric=";
    const char *fabric = getenv(MOCK_FABRIC_ENV);
    int at = 2;

    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_MISUSE;
    }
    answer_if_asked(argv[1]);
    if (strcmp(argv[1], "run") != 0)
        give_up("unknown command '%s'; use: hcomm-mock run [--fabric FILE] -- COMMAND...", argv[1]);
    for (; at < argc && argv[at][0] == '-' && strcmp(argv[at], "--") != 0; at++) {
        answer_if_asked(argv[at]);
        if (strncmp(argv[at], joined, strlen(joined)) == 0)
            fabric = argv[at] + strlen(joined);
        else if (strcmp(argv[at], "--fabric") == 0)
            fabric = argv[++at];
        else
            give_up("unknown option '%s'; put -- before the command, or see --help", argv[at]);
        if (fabric == NULL || fabric[0] == '\0' || strcmp(fabric, "--") == 0)
            give_up("--fabric needs a file");
    }
    at += at < argc && strcmp(argv[at], "--") == 0;
    if (at >= argc)
        give_up("no command to run; for example: hcomm-mock run -- ibv_devinfo");
    if (fabric != NULL && fabric[0] != '\0')
        use_fabric(fabric);
    use_mocks();
    name_the_run();
    execvp(argv[at], argv + at);
    give_up("cannot run '%s': %s", argv[at], strerror(errno));
}
