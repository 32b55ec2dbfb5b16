/* The command line of `hcomm-monitor deploy`. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "deploy_key.h"
#include "mon_file.h"
#include "mon_text.h"
#include "tool_options.h"

enum {
    DEFAULT_PARALLEL = 32,
    DEFAULT_PARALLEL_WITH_JUMPS = 8, /* below sshd's default MaxStartups */
    MAX_PARALLEL = 128,
    DEFAULT_COMMAND_TIMEOUT_S = 120,
    MAX_TIMEOUT_S = 86400,
};

static const char usage[] =
    "Usage: hcomm-monitor deploy [start|check|status|stop] [OPTION...]\n"
    "Installs and starts the agent on every host of the probe scope, over SSH.\n"
    "\n"
    "  start                     check each host, send the agent and start it (the default)\n"
    "  check                     only check; change nothing\n"
    "  status                    say which agents are running\n"
    "  stop                      end the agents that deploy started\n";

struct request {
    struct deploy_job job;
    const char *config_path;
    const char *key_path;
    const char *bundle_folder;
    const char **only;
    size_t only_count;
    uint32_t parallel;
    char **argv;
};

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : fallback;
}

static bool parse_action(const char *word, enum deploy_action *action)
{
    static const char *const names[] = {[DEPLOY_START] = "start",
                                        [DEPLOY_CHECK] = "check",
                                        [DEPLOY_STATUS] = "status",
                                        [DEPLOY_STOP] = "stop"};
    for (size_t i = 0; i < MON_COUNT(names); i++) {
        if (strcmp(word, names[i]) == 0) {
            *action = (enum deploy_action)i;
            return true;
        }
    }
    return false;
}

static bool take_host(void *context, const char *id)
{
    struct request *request = context;
    request->only[request->only_count++] = id;
    return true;
}

/* Upstream gives the folder as the next word. */
static bool take_log_folder(void *context, const char *joined)
{
    struct request *request = context;
    const char *next = request->argv[optind];
    enum deploy_action ignored;
    if (joined == NULL && next != NULL && next[0] != '-' && !parse_action(next, &ignored))
        request->job.pingpong_log_dir = request->argv[optind++];
    return true;
}

static bool parse_arguments(struct request *request, int argc, char **argv, int *status)
{
    struct deploy_job *job = &request->job;
    const struct tool_option options[] = {
        {"-f, --file PATH", "configuration; default $CONFIG, $DISP_PROBE_CONFIG or " CONFIG_DEFAULT_PATH,
         .text = &request->config_path},
        {"--host ID", "only this host; may be repeated", .take = take_host},
        {"--pingpong-log [DIR]", "agents keep their own probe logs, in DIR on each host",
         .flag = &job->pingpong_log, .text = &job->pingpong_log_dir, .take = take_log_folder},
        {"--replace-upstream", "end an rpc_host that deploy did not start", .flag = &job->replace_upstream},
        {"--restart", "restart agents that are already up to date", .flag = &job->restart},
        {"--env-file PATH", "script on each host to source first, such as CANN's set_env.sh",
         .text = &job->env_file},
        {"--bundles DIR", "folder of agent bundles, one for each architecture",
         .text = &request->bundle_folder},
        {"--key-file PATH", "the control key, which a first deploy makes", .text = &request->key_path},
        {"--replace-key", "change the key of running agents; their controllers need a restart",
         .flag = &job->replace_key},
        {"--no-su", "stay the login user even where su has a password", .flag = &job->no_su},
        {"-F, --ssh-config PATH", "use this in place of ~/.ssh/config", .text = &job->ssh.ssh_config},
        {"--accept-new-host-keys", "trust hosts that known_hosts does not list yet",
         .flag = &job->ssh.accept_new_host_keys},
        {"-j, --parallel N", "hosts at a time; default 32, or 8 with jump hosts", .u32 = &request->parallel,
         .min = 1, .max = MAX_PARALLEL},
        {"--timeout SECONDS", "give up on a host that is silent this long; default 120",
         .u32 = &job->ssh.command_timeout_s, .min = 1, .max = MAX_TIMEOUT_S},
    };
    struct tool_command_line line = {usage, "Exit status: 0 every host is good, 1 some are not, 2 misuse.",
                                     TOOL_OPTIONS(options), .context = request, .max_operands = 1};
    if (!tool_parse_options(argc, argv, &line, status))
        return false;
    *status = MON_EXIT_MISUSE;
    return line.operand_count == 0 || parse_action(line.operands[0], &job->action) ||
           tool_complain("unexpected \"%s\"; deploy takes one of start, check, status and stop",
                         line.operands[0]);
}

/* `stop` also reaches hosts that have left the probe scope, since their agents may still be running. */
static bool choose_hosts(const struct request *request, struct deploy_targets *targets, struct mon_error *err)
{
    const struct config *config = request->job.ssh.config;
    bool *named = mon_calloc(config->host_count, sizeof(*named));
    bool ok = true;
    for (size_t i = 0; ok && i < request->only_count; i++) {
        size_t host = config_find_host(config, request->only[i]);
        if (host == CONFIG_NO_HOST)
            ok = mon_fail(err, "--host %s: %s has no such host", request->only[i], config->path);
        else
            named[host] = true;
    }
    for (size_t i = 0; ok && i < config->host_count; i++) {
        const struct config_host *host = &config->hosts[i];
        bool wanted = host->device_count != 0 || request->job.action == DEPLOY_STOP;
        if (request->only_count != 0 ? named[i] : wanted && host->deployed)
            targets->items[targets->count++].host = i;
        else if (request->only_count == 0 && host->device_count != 0)
            mon_log_warning("%s is in the probe scope, but deploy.control_topo leaves it out", host->id);
    }
    free(named);
    return ok && (targets->count != 0 || mon_fail(err, "%s leaves no host to deploy to", config->path));
}

static size_t choose_parallel(const struct request *request)
{
    const struct config *config = request->job.ssh.config;
    if (request->parallel != 0)
        return request->parallel;
    for (size_t i = 0; i < config->host_count; i++) {
        if (config->hosts[i].jump_host != CONFIG_NO_HOST)
            return DEFAULT_PARALLEL_WITH_JUMPS;
    }
    return DEFAULT_PARALLEL;
}

static void on_signal(int number)
{
    (void)number;
    deploy_process_interrupt();
}

static void survey_and_act(const struct deploy_job *job, struct deploy_target *target)
{
    deploy_host_survey(job, target);
    if (target->state == NULL)
        deploy_host_act(job, target);
}

/* No host is changed before all have said which key their agents have. */
static bool visit_hosts(struct request *request, const struct deploy_targets *targets, struct mon_error *err)
{
    struct deploy_job *job = &request->job;
    if (job->action == DEPLOY_STATUS || job->action == DEPLOY_STOP) {
        deploy_pool_run(job, targets, survey_and_act, "done");
        return true;
    }
    char *path = mon_expand_home(request->key_path != NULL ? request->key_path : job->ssh.config->key_file);
    bool ok = deploy_key_load(job, path, err);
    if (ok)
        deploy_pool_run(job, targets, deploy_host_survey, "checked");
    ok = ok && deploy_key_settle(job, path, targets, err);
    if (ok)
        deploy_pool_run(job, targets, deploy_host_act, "done");
    explicit_bzero(job->key, sizeof(job->key));
    free(path);
    return ok;
}

static int run_hosts(struct request *request, const struct deploy_targets *targets, struct mon_error *err)
{
    struct deploy_job *job = &request->job;
    const char *given = variable("RPC_HOST_BIN", NULL);
    char *agent = NULL;
    if (given != NULL) {
        char *source = mon_expand_home(job->ssh.config->deploy.from_path);
        agent = given[0] == '/' ? mon_strdup(given) : mon_format("%s/%s", source, given);
        free(source);
    }
    char *folder = deploy_library_path("hcomm_agent");
    job->bundles =
        deploy_bundles_create(request->bundle_folder != NULL ? request->bundle_folder : folder, agent);

    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGCHLD, SIG_DFL); /* if the caller ignored it, the status of each ssh would be lost */
    int status = MON_EXIT_MISUSE;
    if (visit_hosts(request, targets, err)) {
        size_t bad = deploy_pool_print(job, targets);
        mon_log_info("%zu of %zu hosts are good", targets->count - bad, targets->count);
        status = bad == 0 ? MON_EXIT_GOOD : MON_EXIT_BAD;
    }

    deploy_bundles_destroy(job->bundles);
    free(folder);
    free(agent);
    return status;
}

static int run_request(struct request *request, struct mon_error *err)
{
    struct deploy_job *job = &request->job;
    struct config *config = NULL;
    if (!config_load(request->config_path, &config, err))
        return MON_EXIT_MISUSE;
    job->ssh.config = config;

    int status = MON_EXIT_MISUSE;
    struct deploy_targets targets = {.items = mon_calloc(config->host_count, sizeof(*targets.items)),
                                     .parallel = choose_parallel(request)};
    if (config->deploy.to_path == NULL || *config->deploy.to_path == '\0')
        mon_error_set(err,
                      "%s: deploy.to_path is missing; name a folder on the hosts, such as \"~/disp_probe\"",
                      config->path);
    else if (choose_hosts(request, &targets, err))
        status = run_hosts(request, &targets, err);
    for (size_t i = 0; i < targets.count; i++)
        deploy_target_free(&targets.items[i]);
    free(targets.items);
    config_free(config);
    return status;
}

int deploy_command(int argc, char **argv)
{
    struct request request = {
        .config_path = config_default_path(),
        .argv = argv,
        .only = mon_calloc((size_t)argc, sizeof(*request.only)),
        .job.binary_link = variable("REMOTE_RPC_HOST", "./bin/rpc_host"),
        .job.config_link = variable("REMOTE_CONFIG", CONFIG_DEFAULT_PATH),
        .job.ssh.accept_new_host_keys = strcmp(variable("DISP_PROBE_SSH_AUTO_ADD_HOST_KEY", ""), "1") == 0,
        .job.ssh.command_timeout_s = DEFAULT_COMMAND_TIMEOUT_S,
    };
    struct mon_error err = {""};
    int status = MON_EXIT_MISUSE;
    if (parse_arguments(&request, argc, argv, &status) &&
        (status = run_request(&request, &err)) == MON_EXIT_MISUSE)
        mon_log_error("%s", err.text);
    free(request.only);
    return status;
}
