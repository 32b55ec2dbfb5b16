#include "deploy_ssh.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "deploy_login.h"
#include "mon_file.h"

/* Lines before the mark are skipped: a password that su did not ask for must not be run as a command. */
#define RUN_SCRIPT \
    "'while read -r mark size && [ \"$mark\" != @script ]; do :; done; eval \"$(head -c \"$size\")\"'"

enum {
    SSH_FAILED = 255,
    CONNECT_ATTEMPTS = 4,
    RETRY_STEP_MS = 300,
    PROMPT_BYTES = 256,
};

void deploy_quote(FILE *out, const char *text)
{
    if (*text != '\0' && text[strspn(text, DEPLOY_NAME_CHARACTERS "/")] == '\0') {
        fputs(text, out);
        return;
    }
    fputc('\'', out);
    for (; *text != '\0'; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fputc(*text, out);
    }
    fputc('\'', out);
}

char *deploy_library_path(const char *relative)
{
    char *built = mon_beside_program("lib/hcomm_monitor");
    char *library = mon_beside_program(access(built, F_OK) == 0 ? "lib" : "../lib");
    char *path = mon_format("%s/%s", library, relative);
    free(library);
    free(built);
    return path;
}

/* ssh expands % in ProxyCommand. */
static char *double_percents(const char *text)
{
    char *doubled = mon_calloc(strlen(text) + 1, 2);
    for (char *to = doubled; *text != '\0'; text++) {
        if (*text == '%')
            *to++ = '%';
        *to++ = *text;
    }
    return doubled;
}

struct chain {
    struct deploy_login
        hops[DEPLOY_MAX_JUMPS + 1]; /* the host, then its jump hosts, back to the controller */
    size_t length;
    struct deploy_words environment;
};

static bool add_options(struct deploy_words *argv, const struct deploy_ssh *ssh, struct chain *chain,
                        size_t hop, const char *proxy, struct mon_error *err)
{
    static const char *const fixed[] = {"-Tax", "-oClearAllForwardings=yes", "-oNumberOfPasswordPrompts=1",
                                        "-oServerAliveInterval=15", "-oRemoteCommand=none"};
    deploy_login_command(ssh, &chain->hops[hop], argv);
    for (size_t i = 0; i < MON_COUNT(fixed); i++)
        deploy_words_add(argv, mon_strdup(fixed[i]));
    deploy_words_add(argv, mon_format("-oConnectTimeout=%u", ssh->config->deploy.default_timeout_s));
    if (ssh->accept_new_host_keys)
        deploy_words_add(argv, mon_strdup("-oStrictHostKeyChecking=accept-new"));
    if (proxy != NULL)
        deploy_words_add(argv, mon_format("-oProxyCommand=%s", proxy));
    return deploy_login_offer(&chain->hops[hop], hop, argv, &chain->environment, err);
}

/* -J cannot give a jump host its own key or password, so each is an ssh of its own inside ProxyCommand. */
static char *proxy_command(const struct deploy_words *argv, const char *jump_address)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    for (size_t i = 0; i < argv->count; i++) {
        deploy_quote(out, argv->items[i]);
        fputc(' ', out);
    }
    mon_close_text(out);
    char *options = double_percents(text);
    char *address = double_percents(jump_address);
    char *command = mon_format("%s-W '[%%h]:%%p' -- %s", options, address);
    free(address);
    free(options);
    free(text);
    return command;
}

static bool build_command(const struct deploy_ssh *ssh, size_t host, bool through_su,
                          struct deploy_words *argv, struct chain *chain, struct mon_error *err)
{
    for (size_t next = host; next != CONFIG_NO_HOST; next = ssh->config->hosts[next].jump_host) {
        if (chain->length == MON_COUNT(chain->hops))
            return mon_fail(err, "deploy.control_topo puts it behind more than %d jump hosts",
                            DEPLOY_MAX_JUMPS);
        if (!deploy_login_open(ssh, &ssh->config->hosts[next], &chain->hops[chain->length++], err))
            return false;
    }
    deploy_login_environment(ssh->config, &chain->environment);
    char *proxy = NULL;
    bool ok = true;
    for (size_t hop = chain->length; ok && hop-- > 1;) {
        struct deploy_words jump = {NULL, 0};
        ok = add_options(&jump, ssh, chain, hop, proxy, err);
        free(proxy);
        proxy = proxy_command(&jump, chain->hops[hop].address);
        deploy_words_free(&jump);
    }
    ok = ok && add_options(argv, ssh, chain, 0, proxy, err);
    free(proxy);
    deploy_words_add(argv, mon_strdup("--"));
    deploy_words_add(argv, mon_strdup(chain->hops[0].address));
    deploy_words_add(argv, mon_strdup(through_su ? "exec su root -s /bin/sh -c " RUN_SCRIPT
                                                 : "exec /bin/sh -c " RUN_SCRIPT));
    return ok;
}

/* The hop whose address is in ssh's "user@address: Permission denied"; else the host itself. */
static const struct deploy_login *refused_login(const struct chain *chain, const char *line)
{
    const struct deploy_login *login = &chain->hops[0];
    for (size_t hop = 1; hop < chain->length; hop++) {
        char *name = mon_format("@%s:", chain->hops[hop].address);
        login = strstr(line, name) != NULL ? &chain->hops[hop] : login;
        free(name);
    }
    return login;
}

static bool explain(const struct chain *chain, struct deploy_output *errors, struct mon_error *err)
{
    char prompt[PROMPT_BYTES];
    if (strstr(errors->text, "HAS CHANGED") != NULL)
        return mon_fail(err, "a host key on the way has changed; find out why, then correct known_hosts");
    if (strstr(errors->text, "Host key verification failed") != NULL)
        return mon_fail(err, "a host key on the way is unknown; add it to known_hosts, or pass "
                             "--accept-new-host-keys");
    if (deploy_output_answer(errors, "stranger", prompt, sizeof(prompt)))
        return mon_fail(err,
                        "a jump host from ssh_config asks \"%s\", and gets no other host's password; log "
                        "in to it with a key, or list it in hosts and deploy.control_topo",
                        prompt);
    const char *line = deploy_output_last_line(errors);
    if (strstr(line, "Permission denied") == NULL)
        return mon_fail(err, "%s", *line != '\0' ? line : "ssh failed and gave no reason");
    const struct deploy_login *login = refused_login(chain, line);
    if (login->host->password_env != NULL && login->host->password == NULL)
        return mon_fail(err, "%s The variable %s is not set.", line, login->host->password_env);
    if (login->locked_key != NULL)
        return mon_fail(err,
                        "%s The secret of %s is taken as the passphrase of %s, and so is not sent as a "
                        "password. Check user, that key and password_env.",
                        line, login->host->id, login->locked_key);
    return mon_fail(err, "%s Check user, ssh_key and password_env.", line);
}

bool deploy_ssh_can_su(const struct deploy_ssh *ssh, size_t host, bool *can, struct mon_error *err)
{
    const struct config_host *target = &ssh->config->hosts[host];
    bool is_own_setting = target->su_password != target->password;
    *can = target->su_password != NULL;
    if (!*can || is_own_setting)
        return true;
    struct deploy_login login;
    bool ok = deploy_login_open(ssh, target, &login, err);
    *can = login.locked_key == NULL;
    deploy_login_close(&login);
    return ok;
}

/* sshd drops connections at random when too many are logging in at once (MaxStartups). */
static bool was_turned_away(const struct deploy_process *process)
{
    const char *text = process->errors.text;
    return process->status == SSH_FAILED && strstr(text, "_exchange_identification") != NULL &&
           strstr(text, "denied") == NULL && strstr(text, "failed") == NULL &&
           strstr(text, "connect to host") == NULL && strstr(text, "@stranger") == NULL;
}

bool deploy_ssh_run(const struct deploy_ssh *ssh, size_t host, const struct deploy_script *script,
                    struct deploy_process *process, struct mon_error *err)
{
    const struct config_host *target = &ssh->config->hosts[host];
    struct deploy_words argv = {NULL, 0};
    struct chain chain = {.length = 0};
    struct iovec *input = mon_calloc(script->file_count + 1, sizeof(*input));
    char *head = mon_format("%s\n@script %zu\n%s", script->through_su ? target->su_password : "",
                            strlen(script->text), script->text);
    input[0] = (struct iovec){head, strlen(head)};
    for (size_t i = 0; i < script->file_count; i++)
        input[i + 1] = script->files[i];

    bool ok = build_command(ssh, host, script->through_su, &argv, &chain, err);
    process->argv = argv.items;
    process->environment = chain.environment.items;
    process->input = input;
    process->input_count = script->file_count + 1;
    process->idle_timeout_ms = (uint64_t)ssh->command_timeout_s * 1000;
    for (uint64_t attempt = 1; ok; attempt++) {
        ok = deploy_process_run(process, err);
        if (!ok || attempt == CONNECT_ATTEMPTS || !was_turned_away(process))
            break;
        mon_sleep_ms(attempt * RETRY_STEP_MS + host * 37 % RETRY_STEP_MS);
    }
    if (ok && process->status == SSH_FAILED)
        ok = explain(&chain, &process->errors, err);

    for (size_t hop = 0; hop < chain.length; hop++)
        deploy_login_close(&chain.hops[hop]);
    explicit_bzero(head, strlen(head));
    free(head);
    free(input);
    deploy_words_free(&chain.environment);
    deploy_words_free(&argv);
    return ok;
}
