/* hcomm-mock: checks a fabric file, puts the mock hardware on the search paths, and becomes the command. */
#include "check_fabric.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tool_options.h"

enum {
    EXIT_MISUSE = 2
};

static const char usage[] =
    "Usage: hcomm-mock run [--fabric FILE] -- COMMAND...\n"
    "\n"
    "Runs COMMAND with the mock libibverbs, librdmacm, liburma, hccn_tool and RPing in place of the real "
    "ones.\n"
    "It needs no root and no kernel module. The default fabric is $" MOCK_FABRIC_ENV ", or else one device\n"
    "of each kind on 127.0.0.1.\n";

#define GIVE_UP(...) (tool_complain(__VA_ARGS__), exit(EXIT_MISUSE))

static void set(const char *name, const char *value, bool replace)
{
    if (setenv(name, value, replace) != 0)
        GIVE_UP("cannot set %s: %s", name, strerror(errno));
}

static void prepend(const char *name, const char *folder, const char *subfolder, const char *fallback)
{
    const char *old = getenv(name);
    char *value;

    if (old == NULL || old[0] == '\0')
        old = fallback;
    if (asprintf(&value, "%s%s%s%s", folder, subfolder, old[0] != '\0' ? ":" : "", old) < 0)
        GIVE_UP("out of memory");
    set(name, value, true);
    free(value);
}

/* After what is there, which may be a sanitizer that must come first. */
static void preload(const char *folder)
{
    static const char name[] = "libhcomm_mock_host.so";
    const char *old = getenv("LD_PRELOAD");
    const bool by_path = strchr(folder, ' ') == NULL; /* which would end the path here */
    char path[PATH_MAX + sizeof(name)];
    char *value;

    if (old == NULL)
        old = "";
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    if (strstr(old, name) != NULL || access(path, R_OK) != 0)
        return;
    if (asprintf(&value, "%s%s%s", old, old[0] != '\0' ? ":" : "", by_path ? path : name) < 0)
        GIVE_UP("out of memory");
    set("LD_PRELOAD", value, true);
    free(value);
    /* The library says so too, but a program may have defaults of its own. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0", "", "");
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
        GIVE_UP("cannot find my own folder through /proc/self/exe: %s", strerror(errno));
    home = dirname(program);
    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
        snprintf(place, sizeof(place), "%s/%s", home, places[i]);
        if (realpath(place, folder) == NULL) {
            if (errno != ENOENT && errno != ENOTDIR)
                GIVE_UP("cannot use %s: %s", place, strerror(errno));
            continue;
        }
        if (strpbrk(folder, ":;") != NULL)
            GIVE_UP("a search path cannot hold %s; move it to a folder without ':' or ';' in its name",
                    folder);
        prepend("LD_LIBRARY_PATH", folder, "", "");
        preload(folder);
        prepend("PATH", folder, "/bin", "/usr/local/bin:/usr/bin:/bin");
        return;
    }
    GIVE_UP("the mock libraries are not in %s/lib/hcomm_mock or %s; build or install them", home, place);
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
        GIVE_UP("%s: the fabric must be a regular file, since every process reads it", file);
    tool_exit_without_memory("hcomm-mock", EXIT_MISUSE);
    if (mock_config_load(&config, file))
        mock_check_fabric(&config, &hardware);
    mock_config_free(&config);
    if (mock_config_error(&config) != NULL)
        GIVE_UP("%s", mock_config_error(&config));
    if (realpath(file, absolute) == NULL)
        GIVE_UP("%s: %s", file, strerror(errno));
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

int main(int argc, char **argv)
{
    const char *fabric = getenv(MOCK_FABRIC_ENV);
    const struct tool_option options[] = {
        {"--fabric FILE", "a JSON file of devices, faults and the simulated network", .text = &fabric}};
    struct tool_command_line line = {usage,
                                     "Exit status: that of COMMAND, or 2 if it could not be started.\n"
                                     "Example: hcomm-mock run -- ibv_devinfo",
                                     TOOL_OPTIONS(options), .max_operands = TOOL_COMMAND};
    const bool runs = argc > 1 && strcmp(argv[1], "run") == 0;
    int status = EXIT_SUCCESS;

    if (argc < 2)
        fputs(usage, stderr);
    if (!tool_parse_options(argc - runs, argv + runs, &line, &status))
        return status;
    if (!runs && line.operand_count > 0)
        GIVE_UP("unknown command '%s'; use: hcomm-mock run [--fabric FILE] -- COMMAND...", line.operands[0]);
    if (fabric != NULL && strcmp(fabric, "--") == 0)
        GIVE_UP("--fabric needs a value");
    if (line.operand_count == 0)
        GIVE_UP("no command to run; for example: hcomm-mock run -- ibv_devinfo");
    if (fabric != NULL && fabric[0] != '\0')
        use_fabric(fabric);
    use_mocks();
    name_the_run();
    execvp(line.operands[0], line.operands);
    GIVE_UP("cannot run '%s': %s", line.operands[0], strerror(errno));
}
