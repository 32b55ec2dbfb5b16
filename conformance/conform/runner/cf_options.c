/* The command line. */
#include <arpa/inet.h>
#include <getopt.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/random.h>

#include "cf_runner.h"
#include "kit_base.h"

enum {
    USUAL_TIMEOUT_S = 10,
    WRAPPED_TIMEOUT_S = 120,
    USUAL_JOBS = 4,
    BUDGET_MS = 1200
};

static const char usage[] =
    "Usage: hcomm-conform PLUGIN.so|--protocol N [OPTION...]\n"
    "\n"
    "Tells whether a NIC plugin keeps its contract, and if not, why. Each case runs in two fresh\n"
    "processes. The file is executed, with your rights and no sandbox: test only code that you trust.\n"
    "\n"
    "  PLUGIN.so            load this file alone, and test every protocol that it claims\n"
    "  --protocol N         test the installed plugin that serves N; with a file, only N\n"
    "  --strict             also check the strict rules\n"
    "  --addr ADDRESS       the device: an IP address, eid:HEX or id:N (default 127.0.0.1)\n"
    "  --only RULE[,...]    check these rules or groups, such as NOTIFY-003 or LEAK\n"
    "  --list[=markdown]    print the rules\n"
    "  --timeout SECONDS    how long a case waits for a call, a signal or a connection (default 10)\n"
    "  --seed N             repeat an earlier run's data and operations\n"
    "  --jobs N             cases to run at once (default 4)\n"
    "  --json FILE          write a JSON report; - is standard output\n"
    "  --junit FILE         write a JUnit XML report\n"
    "  --set FIELD=VALUE    set a descriptor field, such as roceAttr.tc=132\n"
    "  --wrap COMMAND       run each worker under this, such as 'valgrind -q --error-exitcode=9'\n"
    "  --serve              be the second host of one run\n"
    "  --listen ADDR[:PORT] where --serve waits (default: the IP of --addr, else every address; port 61002)\n"
    "  --peer HOST[:PORT]   run against hcomm-conform --serve on that host\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 it conforms, 1 it does not, 2 no verdict: misuse, no device, or the suite failed.\n";

bool cf_complain(const char *format, ...)
{
    struct cf_text line;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line.text, sizeof(line.text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "hcomm-conform: %s\n", cf_clean(line.text, sizeof(line.text), false).text);
    return false;
}

static struct cf_text shell_word(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
    struct cf_text quoted = {"'"};

    if (word[0] && word[strspn(word, plain)] == '\0')
        return cf_format("%s", word);
    for (; *word; word++)
        cf_append(&quoted, "", *word == '\'' ? "'\\%c'" : "%c", *word);
    cf_append(&quoted, "", "'");
    return cf_clean(quoted.text, sizeof(quoted.text), false);
}

/* A whole group takes in its strict rules only with --strict; a rule that is named always runs. */
static bool select_rules(struct cf_options *options, const char *list, bool *in_group)
{
    options->has_selection = true;
    for (const char *name = list;; name += strcspn(name, ",") + 1) {
        size_t length = strcspn(name, ",");
        bool found = false;

        for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
            const char *id = abi_rules[rule].id;
            if (!cf_is_reported((enum abi_rule_id)rule) || strncasecmp(id, name, length) != 0 ||
                (id[length] != '\0' && id[length] != '-'))
                continue;
            (id[length] ? in_group : options->selected)[rule] = found = true;
        }
        if (!found)
            return cf_complain(
                "--only: no rule or group that a plugin can be checked against is called '%.*s'; "
                "--list shows them",
                (int)length, name);
        if (name[length] == '\0')
            return true;
    }
}

static bool read_number(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
    return (cf_parse_number(text, max, value) && *value >= min) ||
           cf_complain("--%s takes a whole number from %lu to %lu, not '%s'", option, min, max, text);
}

static bool take_option(struct cf_options *options, int letter, const char *name, const char *value,
                        bool *in_group)
{
    struct cf_plan *plan = &options->plan;
    struct cf_text error;
    uint64_t number = 0;
    bool valid = true;

    switch (letter) {
    case 'p':
        valid = read_number(name, value, 0, INT32_MAX, &number);
        plan->protocol = (int32_t)number;
        break;
    case 't':
        valid = read_number(name, value, 1, CF_MAX_TIMEOUT_S, &number);
        plan->timeout_s = plan->lonely_timeout_s = (uint32_t)number;
        break;
    case 'j':
        valid = read_number(name, value, 1, CF_MAX_JOBS, &number);
        options->jobs = (uint32_t)number;
        break;
    case 'r':
        return read_number(name, value, 0, INT64_MAX, &plan->seed);
    case 'a':
        plan->addr_given = true;
        return kit_address_parse(value, &plan->addr) ||
               cf_complain("--addr takes an IP address, eid: and 32 hex digits, or id:N, not '%s'", value);
    case 'o':
        return select_rules(options, value, in_group);
    case 'f':
        return cf_settings_add(&plan->settings, value, &error) ||
               cf_complain("--set %s: %s", value, error.text);
    case 's':
        plan->strict = true;
        break;
    case 'S':
        options->serve = true;
        break;
    default:
        *(letter == 'J'   ? &options->json
          : letter == 'U' ? &options->junit
          : letter == 'w' ? &options->wrap
          : letter == 'L' ? &options->listen
                          : &options->peer) = value;
        return value[0] || cf_complain("--%s needs a value", name);
    }
    return valid;
}

static bool complete(struct cf_options *options, const bool *in_group)
{
    struct cf_plan *plan = &options->plan;
    bool any = false;

    if (!options->plugin && plan->protocol < 0)
        return cf_complain("name a PLUGIN.so, or an installed one with --protocol N; see --help");
    if (options->serve && options->peer)
        return cf_complain("--serve and --peer are for different hosts");
    if (options->serve && (options->json || options->junit)) {
        cf_complain("the server writes no report: give --json and --junit to the host with --peer");
        options->json = options->junit = NULL;
    }
    if (options->listen && !options->serve)
        return cf_complain("--listen goes with --serve");
    if (options->json && options->junit && strcmp(options->json, options->junit) == 0)
        return cf_complain("--json and --junit need a file each");
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
        enum abi_level level = abi_rules[rule].level;
        if (!options->has_selection || in_group[rule])
            options->selected[rule] |= level == ABI_LEVEL_CORE || (level == ABI_LEVEL_STRICT && plan->strict);
        any = any || options->selected[rule];
    }
    if (!any)
        return cf_complain("--only chose strict rules alone; add --strict");
    plan->wrapped = options->wrap != NULL;
    options->has_timeout = plan->timeout_s > 0;
    if (!options->has_timeout) {
        plan->timeout_s = plan->wrapped ? WRAPPED_TIMEOUT_S : USUAL_TIMEOUT_S;
        plan->lonely_timeout_s = plan->wrapped ? WRAPPED_TIMEOUT_S : CF_LONELY_TIMEOUT_S;
    }
    /* A repeat must get at least as far as the run that it repeats. */
    plan->budget_ms = options->has_selection ? 2 * BUDGET_MS : BUDGET_MS;
    if (options->peer || cf_settings_get(&plan->settings, "port", 0))
        options->jobs = 1;
    if (options->jobs == 0)
        options->jobs = plan->wrapped ? 1 : USUAL_JOBS;
    return true;
}

bool cf_parse_options(int argc, char **argv, struct cf_options *options, int *status)
{
    static const struct option known[] = {
        {"protocol", required_argument, NULL, 'p'}, {"strict", no_argument, NULL, 's'},
        {"addr", required_argument, NULL, 'a'},     {"only", required_argument, NULL, 'o'},
        {"list", optional_argument, NULL, 'l'},     {"timeout", required_argument, NULL, 't'},
        {"seed", required_argument, NULL, 'r'},     {"jobs", required_argument, NULL, 'j'},
        {"json", required_argument, NULL, 'J'},     {"junit", required_argument, NULL, 'U'},
        {"set", required_argument, NULL, 'f'},      {"wrap", required_argument, NULL, 'w'},
        {"serve", no_argument, NULL, 'S'},          {"listen", required_argument, NULL, 'L'},
        {"peer", required_argument, NULL, 'P'},     {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},        {NULL, 0, NULL, 0}};
    bool in_group[ABI_RULE_COUNT] = {false};
    struct cf_text kept = {""};
    uint64_t entropy[2] = {(uint64_t)cf_now_ms(), (uint64_t)cf_now_ms() << 16};

    if (getrandom(entropy, sizeof(entropy), GRND_NONBLOCK) < 0)
        entropy[1] ^= (uintptr_t)&entropy;
    options->plan.seed = entropy[0] % 1000000000;
    options->plan.nonce = entropy[1];
    options->plan.protocol = -1;
    options->plan.addr = (CommAddr){.type = COMM_ADDR_TYPE_IP_V4, .addr = {htonl(INADDR_LOOPBACK)}};
    *status = CF_EXIT_MISUSE;
    for (int letter, index = 0; (letter = getopt_long(argc, argv, "-h", known, &index)) != -1;) {
        const char *value = optarg ? optarg : "";

        if (letter == '?')
            return cf_complain("see --help");
        if (letter == 'l' && optarg && strcmp(value, "markdown") != 0)
            return cf_complain("--list takes no value, or =markdown");
        if (letter == 'h' || letter == 'v' || letter == 'l') {
            if (letter == 'l')
                cf_print_rules(optarg != NULL);
            else
                fputs(letter == 'h' ? usage : "hcomm-conform " HCOMM_NIC_VERSION_STRING "\n", stdout);
            *status = CF_EXIT_GOOD;
            return false;
        }
        if (letter == 1 && options->plugin)
            return cf_complain("test one plugin at a time, not both %s and %s", options->plugin, value);
        if (letter == 1)
            options->plugin = value;
        else if (!take_option(options, letter, known[index].name, value, in_group))
            return false;
        if (strchr("satfwP", letter))
            cf_append(&kept, "", " --%s%s%s", known[index].name, optarg ? " " : "",
                      optarg ? shell_word(value).text : "");
    }
    if (optind < argc && (options->plugin || optind + 1 < argc))
        return cf_complain("test one plugin at a time");
    if (optind < argc)
        options->plugin = argv[optind];
    options->repeat = shell_word(argv[0]);
    cf_append(&options->repeat, "", "%s%s%s", options->plugin ? " " : "",
              options->plugin ? shell_word(options->plugin).text : "", kept.text);
    return complete(options, in_group);
}
