/* The command line. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cf_runner.h"
#include "hcomm_nic.h"
#include "kit_base.h"
#include "tool_json.h"

enum {
    USUAL_TIMEOUT_S = 10,
    WRAPPED_TIMEOUT_S = 120,
    USUAL_JOBS = 4,
    BUDGET_MS = 1200
};

static const char usage[] =
    "Usage: hcomm-conform PLUGIN.so|--protocol N [OPTION...]\n"
    "\n"
    "Tells whether a NIC plugin keeps its contract, and if not, why. Each case runs in fresh\n"
    "processes. The file is executed, with your rights and no sandbox: test only code that you trust.\n"
    "With PLUGIN.so it loads that file alone, and tests every protocol that the file claims.\n";

struct reading {
    struct cf_options *options;
    bool in_group[ABI_RULE_COUNT];
    struct cf_command kept; /* the options that a repeat of the run needs */
};

/* A whole group takes in its strict rules only with --strict; a rule that is named always runs. */
static bool select_rules(void *context, const char *list)
{
    struct reading *reading = context;
    struct cf_options *options = reading->options;

    options->has_selection = true;
    for (const char *name = list;; name += strcspn(name, ",") + 1) {
        size_t length = strcspn(name, ",");
        bool found = false;

        for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
            const char *id = abi_rules[rule].id;
            if (!cf_is_reported((enum abi_rule_id)rule) || strncasecmp(id, name, length) != 0 ||
                (id[length] != '\0' && id[length] != '-'))
                continue;
            (id[length] ? reading->in_group : options->selected)[rule] = found = true;
        }
        if (!found)
            return tool_complain(
                "--only: no rule or group that a plugin can be checked against is called '%.*s'; "
                "--list shows them",
                (int)length, name);
        if (name[length] == '\0')
            return true;
    }
}

static void keep(struct reading *reading, const char *option, const char *value)
{
    if (!value)
        return;
    cf_add_word(&reading->kept, option);
    cf_add_word(&reading->kept, value);
}

static bool take_address(void *context, const char *text)
{
    struct reading *reading = context;

    keep(reading, "--addr", text);
    reading->options->plan.addr_given = true;
    return kit_address_parse(text, &reading->options->plan.addr) ||
           tool_complain("--addr takes an IP address, eid: and 32 hex digits, or id:N, not '%s'", text);
}

static bool take_field(void *context, const char *text)
{
    struct reading *reading = context;
    struct cf_text error;

    keep(reading, "--set", text);
    if (reading->options->plan.settings.count < CF_MAX_SETTINGS)
        reading->options->fields[reading->options->plan.settings.count] = text;
    return cf_settings_add(&reading->options->plan.settings, text, &error) ||
           tool_complain("--set %s: %s", text, error.text);
}

static bool take_features(void *context, const char *list)
{
    struct reading *reading = context;

    for (const char *name = list;; name += strcspn(name, ",") + 1) {
        name += strspn(name, " ");
        size_t length = strcspn(name, ", ");
        uint32_t i = 0;

        while (cf_features[i] &&
               (strlen(cf_features[i]) != length || strncasecmp(cf_features[i], name, length) != 0))
            i++;
        name += length + strspn(name + length, " ");
        if (!cf_features[i] || (*name != ',' && *name != '\0'))
            return tool_complain(
                "--require takes some of write,read,notify,fence,reduce, with commas, not '%s'", list);
        reading->options->plan.required |= 1U << i;
        if (*name == '\0')
            return true;
    }
}

/* What an option asks for is checked, whatever --only chose. */
static void select_asked(struct cf_options *options, bool hixl)
{
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++)
        options->selected[rule] |= hixl && strncmp(abi_rules[rule].id, "HIXL-", strlen("HIXL-")) == 0;
    options->selected[ABI_RULE_REQUIRED] |= options->plan.required != 0;
    options->selected[ABI_RULE_RANDOM] |= options->plan.soak_s > 0;
}

/* A name is looked up in a child, since that runs plugins' code. */
static bool find_protocol(const char *name, const char *plugin, int32_t *protocol)
{
    static const struct tool_option numbered = {"--protocol", .max = INT32_MAX};
    uint64_t number = 0;

    if (!isalpha((unsigned char)name[0])) {
        const bool is_number = tool_option_number(&numbered, name, &number);
        *protocol = (int32_t)number;
        return is_number;
    }
    CommProtocol *found =
        mmap(NULL, sizeof(*found), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (found == MAP_FAILED)
        return tool_complain("cannot look for '%s': %s", name, strerror(errno));
    *found = COMM_PROTOCOL_RESERVED;
    const pid_t child = fork();
    if (child == 0) {
        alarm(USUAL_TIMEOUT_S);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (plugin)
            HcommNicLoadOnly(plugin);
        if (HcommNicFindProtocol(name, found) != HCCL_SUCCESS)
            HcommNicLogSearch();
        _exit(0);
    }
    const int error = child < 0 ? errno : 0;
    if (child > 0)
        waitpid(child, NULL, 0);
    *protocol = (int32_t)*found;
    munmap(found, sizeof(*found));
    if (error != 0)
        return tool_complain("cannot look for '%s': %s", name, strerror(error));
    return *protocol >= 0 || tool_complain("no plugin named '%s' was loaded; hcomm-info lists them", name);
}

static bool complete(struct cf_options *options, const bool *in_group)
{
    struct cf_plan *plan = &options->plan;
    bool any = false;

    if (!options->plugin && plan->protocol < 0)
        return tool_complain("name a PLUGIN.so, or an installed one with --protocol N; see --help");
    if (options->serve && options->peer)
        return tool_complain("--serve and --peer are for different hosts");
    if (options->serve && (options->json || options->junit)) {
        tool_complain("the server writes no report: give --json and --junit to the host with --peer");
        options->json = options->junit = NULL;
    }
    if (options->serve && (options->expect || options->compare))
        return tool_complain(
            "the server gives no verdict: give --expect and --compare to the host with --peer");
    if (options->verify && (options->serve || options->peer || options->json || options->junit ||
                            options->expect || options->compare))
        return tool_complain(
            "--verify runs no rule, so it takes no --serve, --peer, --json, --junit, --expect or --compare");
    if (options->listen && !options->serve)
        return tool_complain("--listen goes with --serve");
    if (options->json && options->junit && strcmp(options->json, options->junit) == 0)
        return tool_complain("--json and --junit need a file each");
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
        enum abi_level level = abi_rules[rule].level;
        if (!options->has_selection || in_group[rule])
            options->selected[rule] |= level == ABI_LEVEL_CORE ||
                                       (level == ABI_LEVEL_STRICT && plan->strict) ||
                                       (level == ABI_LEVEL_ASKED && in_group[rule]);
        any = any || options->selected[rule];
    }
    if (!any)
        return tool_complain("--only chose strict rules alone; add --strict");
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
    struct reading reading = {.options = options};
    struct cf_plan *plan = &options->plan;
    const char *form = NULL, *timeout = NULL, *protocol = NULL;
    uint32_t profile;
    bool hixl = false, lists = false, strict = false;
    const struct tool_option table[] = {
        {"--protocol N", "test the installed plugin that serves N, or has that name; with a file, only N",
         .text = &protocol},
        {"--strict", "also check the strict rules", .flag = &strict},
        {"--addr ADDRESS", "the device: an IP address, eid:HEX or id:N (default 127.0.0.1)",
         .take = take_address},
        {"--only RULE[,...]", "check these rules or groups, such as NOTIFY-003 or LEAK",
         .take = select_rules},
        {"--list[=markdown]", "print the rules", .flag = &lists, .text = &form},
        {"--timeout SECONDS", "how long a case waits for a call, a signal or a connection (default 10)",
         .text = &timeout, .u32 = &plan->timeout_s, .min = 1, .max = CF_MAX_TIMEOUT_S},
        {"--seed N", "repeat an earlier run's data and operations", .u64 = &plan->seed, .max = INT64_MAX},
        {"--jobs N", "cases to run at once (default 4)", .u32 = &options->jobs, .min = 1, .max = CF_MAX_JOBS},
        {"--json FILE", "write a JSON report; - is standard output", .text = &options->json},
        {"--junit FILE", "write a JUnit XML report", .text = &options->junit},
        {"--set FIELD=VALUE", "set a descriptor field, such as roceAttr.tc=132", .take = take_field},
        {"--wrap COMMAND", "run each worker under this, such as 'valgrind -q --error-exitcode=9'",
         .text = &options->wrap},
        {"--profile hixl", "also check what HIXL, the caller in CANN, relies on", .flag = &hixl,
         .u32 = &profile, .choices = (const char *const[]){"hixl", NULL}},
        {"--require KIND[,...]", "fail a plugin that lacks any of these: write, read, notify, fence, reduce",
         .take = take_features},
        {"--soak SECONDS", "run the random operations of DATA-006 for this long", .u32 = &plan->soak_s,
         .min = 1, .max = CF_MAX_SOAK_S},
        {"--logs DIR", "keep all that each worker prints in this folder", .text = &options->logs},
        {"--expect FILE", "waive the rules that it names, one to a line, each with a reason",
         .text = &options->expect},
        {"--compare REPORT.json", "also fail for a new failure, a rule no longer run or a slot now absent",
         .text = &options->compare},
        {"--verify REPORT.json", "run no rule: tell whether the report is for this file and these libraries",
         .text = &options->verify},
        {"--serve", "be the second host of one run", .flag = &options->serve},
        {"--listen ADDR[:PORT]",
         "where --serve waits (default: the IP of --addr, else every address; port 61002)",
         .text = &options->listen},
        {"--peer HOST[:PORT]", "run against hcomm-conform --serve on that host", .text = &options->peer},
    };
    struct tool_command_line line = {usage,
                                     "Exit status: 0 it conforms, 1 it does not or has regressed, 2 no "
                                     "verdict: misuse, no device, or the suite failed.",
                                     TOOL_OPTIONS(table), .context = &reading, .max_operands = (size_t)argc};
    uint64_t entropy[2] = {(uint64_t)cf_now_ms(), (uint64_t)cf_now_ms() << 16};

    if (getrandom(entropy, sizeof(entropy), GRND_NONBLOCK) < 0)
        entropy[1] ^= (uintptr_t)&entropy;
    plan->seed = entropy[0] % 1000000000;
    plan->nonce = entropy[1];
    plan->protocol = -1;
    plan->addr = (CommAddr){.type = COMM_ADDR_TYPE_IP_V4, .addr = {htonl(INADDR_LOOPBACK)}};
    /* The parser may reorder them. */
    options->arguments = memcpy(tool_allocate_or_exit((size_t)(argc + 1) * sizeof(*argv)), argv,
                                (size_t)(argc + 1) * sizeof(*argv));
    if (!tool_parse_options(argc, argv, &line, status))
        return false;
    if (lists && (!form || strcmp(form, "markdown") == 0)) {
        cf_print_rules(form != NULL);
        return false;
    }
    *status = CF_EXIT_MISUSE;
    if (lists)
        return tool_complain("--list takes no value, or =markdown");
    if (line.operand_count > 1)
        return tool_complain("test one plugin at a time, not both %s and %s", line.operands[0],
                             line.operands[1]);
    options->plugin = line.operands[0];
    if (protocol && !find_protocol(protocol, options->plugin, &plan->protocol))
        return false;
    plan->strict = strict;
    plan->lonely_timeout_s = plan->timeout_s;
    keep(&reading, "--timeout", timeout);
    keep(&reading, "--wrap", options->wrap);
    keep(&reading, "--peer", options->peer);
    select_asked(options, hixl);
    cf_add_word(&options->repeat, argv[0]);
    if (options->plugin)
        cf_add_word(&options->repeat, options->plugin);
    if (plan->strict)
        cf_add_word(&options->repeat, "--strict");
    cf_add_words(&options->repeat, reading.kept.text);
    return complete(options, reading.in_group);
}
