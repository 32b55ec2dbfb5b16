#include "deploy_host.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

extern const char deploy_remote_script[];

enum {
    WORD_SIZE = 128
};

struct session {
    const struct deploy_job *job;
    const struct config_host *host;
    struct deploy_target *target;
    struct deploy_process process;
};

/* Of the last script. */
static bool answer(const struct session *session, const char *key, char *value, size_t size)
{
    return deploy_output_answer(&session->process.out, key, value, size);
}

static void assign(FILE *out, const char *name, const char *value)
{
    fprintf(out, "%s=", name);
    deploy_quote(out, value != NULL ? value : "");
    fputc('\n', out);
}

static char *compose(const struct session *session, const char *calls)
{
    const struct deploy_job *job = session->job;
    const struct config *config = job->ssh.config;
    char *host_key = mon_format("host-%s", session->host->ip);
    for (char *c = host_key; *c != '\0'; c++) {
        if (!isalnum((unsigned char)*c) && *c != '.' && *c != '-')
            *c = '_';
    }
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    assign(out, "to_path", config->deploy.to_path);
    assign(out, "login_home", session->target->login_home);
    assign(out, "host_key", host_key);
    assign(out, "backend", strcmp(config->backend, "1102") == 0 ? "hccn" : config->backend);
    assign(out, "env_file", job->env_file);
    assign(out, "binary_link", job->binary_link);
    assign(out, "config_link", job->config_link);
    assign(out, "replace_upstream", job->replace_upstream ? "yes" : "");
    assign(out, "replace_key", job->replace_key ? "yes" : "");
    char key_digest[DEPLOY_DIGEST_SIZE] = "";
    deploy_digest_add(key_digest, job->key, strlen(job->key));
    assign(out, "key_digest", job->key[0] != '\0' ? key_digest : "none");
    fprintf(out, "port=%u\n", session->host->rpc_port);
    /* The empty line ends whatever a login script printed without a line break. */
    fprintf(out, "%s\necho\n%s\nsay end\n", deploy_remote_script, calls);
    mon_close_text(out);
    free(host_key);
    return text;
}

static bool run(struct session *session, const char *calls, const struct iovec *files, size_t file_count,
                struct mon_error *err)
{
    char *text = compose(session, calls);
    struct deploy_script script = {text, files, file_count, session->target->through_su};
    session->process.out.text[0] = '\0';
    bool ok = deploy_ssh_run(&session->job->ssh, session->target->host, &script, &session->process, err);
    free(text);
    if (!ok || answer(session, "error", err->text, sizeof(err->text)))
        return false;
    char word[WORD_SIZE];
    return answer(session, "end", word, sizeof(word)) ||
           mon_fail(err, "its shell ended with status %d: %s", session->process.status,
                    deploy_output_last_line(&session->process.errors));
}

/* Looks at the host as the login user, and again as root if su lets us. */
static bool survey(struct session *session, struct mon_error *err)
{
    const struct deploy_job *job = session->job;
    const char *calls =
        job->action == DEPLOY_START || job->action == DEPLOY_CHECK ? "describe; check" : "describe";
    char uid[WORD_SIZE];
    bool ok = run(session, calls, NULL, 0, err);
    char home[PATH_MAX];
    answer(session, "home", home, sizeof(home));
    session->target->login_home = mon_strdup(home);
    bool can_su = false;
    if (answer(session, "uid", uid, sizeof(uid)) && strcmp(uid, "0") != 0 && !job->no_su &&
        !deploy_ssh_can_su(&job->ssh, session->target->host, &can_su, err))
        return false;
    if (!can_su)
        return ok;

    struct deploy_output *as_user = mon_calloc(1, sizeof(*as_user));
    *as_user = session->process.out;
    struct mon_error as_root;
    session->target->through_su = true;
    bool ok_as_root = run(session, calls, NULL, 0, &as_root);
    if (answer(session, "uid", uid, sizeof(uid))) {
        ok = ok_as_root || mon_fail(err, "%s", as_root.text);
    } else {
        session->target->through_su = false;
        session->target->su_refused = true;
        session->process.out = *as_user;
        if (!ok)
            mon_error_prefix(err, "su refused the password");
    }
    free(as_user);
    return ok;
}

static void conclude(const struct session *session, const char *state)
{
    struct deploy_target *target = session->target;
    char pid[WORD_SIZE];
    char version[WORD_SIZE];
    answer(session, "pid", pid, sizeof(pid));
    answer(session, "version", version, sizeof(version));
    target->good = true;
    target->state = state;
    mon_error_set(&target->detail, "process %s, port %u, %s%s%s", pid, session->host->rpc_port, version,
                  session->target->through_su ? ", as root through su" : "",
                  session->target->su_refused ? ", not as root: su refused the password" : "");
}

static char *agent_arguments(const struct session *session)
{
    const struct deploy_job *job = session->job;
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fprintf(out, "-p %u -i ", session->host->rpc_port);
    deploy_quote(out, session->host->rpc_address);
    if (job->pingpong_log)
        fputs(" --pingpong-local-log", out);
    if (job->pingpong_log_dir != NULL) {
        fputs(" --pingpong-log-dir ", out);
        deploy_quote(out, job->pingpong_log_dir);
    }
    mon_close_text(out);
    return text;
}

static bool install(struct session *session, const struct deploy_bundle *bundle, char *config_text,
                    const char *stamp, const char *arguments, struct mon_error *err)
{
    const struct deploy_job *job = session->job;
    struct iovec *files = mon_calloc(bundle->file_count + 2, sizeof(*files));
    char *calls = NULL;
    size_t size = 0;
    size_t count = 0;
    FILE *out = mon_open_text(&calls, &size);
    fputs("begin_install\n", out);
    for (; count < bundle->file_count; count++) {
        const struct deploy_file *file = &bundle->files[count];
        files[count] = (struct iovec){file->bytes, file->size};
        fputs("receive ", out);
        deploy_quote(out, file->name);
        fprintf(out, " 755 %zu\n", file->size);
    }
    files[count++] = (struct iovec){config_text, strlen(config_text)};
    files[count++] = (struct iovec){(char *)job->key, strlen(job->key)};
    fprintf(out, "receive agent.json 600 %zu\nreceive control.key 600 %zu\nfinish_install %s %s",
            strlen(config_text), strlen(job->key), stamp, arguments);
    mon_close_text(out);
    bool ok = run(session, calls, files, count, err);
    free(calls);
    free(files);
    return ok;
}

/* The stamp stands for all that the agent was started with: an agent that has it already is left alone. */
static void start(struct session *session, const struct deploy_bundle *bundle)
{
    const struct deploy_job *job = session->job;
    char *config_text = config_for_agent(job->ssh.config, session->target->host);
    char *arguments = agent_arguments(session);
    const char *parts[] = {bundle->digest,
                           config_text,
                           arguments,
                           job->env_file != NULL ? job->env_file : "",
                           session->target->through_su ? "su" : "",
                           job->binary_link,
                           job->config_link,
                           job->key};
    char stamp[DEPLOY_DIGEST_SIZE] = "";
    for (size_t i = 0; i < MON_COUNT(parts); i++)
        deploy_digest_add(stamp, parts[i], strlen(parts[i]));

    char word[WORD_SIZE];
    if (!job->restart && answer(session, "stamp", word, sizeof(word)) && strcmp(word, stamp) == 0)
        conclude(session, "unchanged");
    else if (install(session, bundle, config_text, stamp, arguments, &session->target->detail))
        conclude(session, answer(session, "replaced", word, sizeof(word)) ? "replaced" : "started");
    free(arguments);
    free(config_text);
}

static void act(struct session *session)
{
    struct deploy_target *target = session->target;
    enum deploy_action action = session->job->action;
    char word[WORD_SIZE];
    bool running = answer(session, "pid", word, sizeof(word));
    if (action == DEPLOY_STOP) {
        char none[WORD_SIZE];
        target->good = !answer(session, "unstopped", none, sizeof(none)) ||
                       run(session, "stop", NULL, 0, &target->detail);
        if (target->good) {
            target->state = "stopped";
            mon_error_set(&target->detail, running ? "ended process %s" : "was not running%s", word);
        }
    } else if (action == DEPLOY_STATUS && running) {
        conclude(session, "running");
    } else if (action == DEPLOY_STATUS) {
        bool deployed = answer(session, "log", target->detail.text, sizeof(target->detail.text));
        target->state = deployed ? "stopped" : "absent";
        if (deployed)
            mon_error_prefix(&target->detail, "its log ends");
        else
            mon_error_set(&target->detail, "no agent was deployed here");
    } else {
        answer(session, "arch", word, sizeof(word));
        const struct deploy_bundle *bundle = deploy_bundles_get(session->job->bundles, word, &target->detail);
        if (bundle != NULL && action == DEPLOY_START) {
            start(session, bundle);
        } else if (bundle != NULL) {
            target->good = true;
            target->state = "ready";
            mon_error_set(&target->detail, "%s%s", word,
                          session->target->through_su ? ", as root through su" : "");
        }
    }
}

static struct session *open_session(const struct deploy_job *job, struct deploy_target *target)
{
    struct session *session = mon_calloc(1, sizeof(*session));
    session->job = job;
    session->host = &job->ssh.config->hosts[target->host];
    session->target = target;
    return session;
}

void deploy_host_survey(const struct deploy_job *job, struct deploy_target *target)
{
    struct session *session = open_session(job, target);
    char word[WORD_SIZE];
    if (!survey(session, &target->detail))
        target->state = "FAILED";
    if (answer(session, "key", word, sizeof(word)) && word[0] != '\0')
        target->agent_key = strcmp(word, "same") == 0 ? DEPLOY_SAME_KEY : DEPLOY_OTHER_KEY;
    target->survey = mon_strdup(session->process.out.text);
    free(session);
}

void deploy_host_act(const struct deploy_job *job, struct deploy_target *target)
{
    struct session *session = open_session(job, target);
    deploy_output_add(&session->process.out, target->survey, strlen(target->survey));
    target->state = "FAILED";
    act(session);
    free(session);
}

void deploy_target_free(struct deploy_target *target)
{
    free(target->survey);
    free(target->login_home);
}
