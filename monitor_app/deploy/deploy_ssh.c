#include "deploy_ssh.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mon_file.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* Lines before the mark are skipped: a password that su did not ask for must not be run as a command. */
#define RUN_SCRIPT \
    "'while read -r mark size && [ \"$mark\" != @script ]; do :; done; eval \"$(head -c \"$size\")\"'"

enum {
    SSH_FAILED = 255,
    CONNECT_ATTEMPTS = 4,
    RETRY_STEP_MS = 300,
    PASSWD_BYTES = 4096,
};

struct words {
    char **items; /* NULL-terminated */
    size_t count;
};

/* Takes `word` over. */
static void add(struct words *words, char *word)
{
    words->items = mon_realloc(words->items, words->count + 2, sizeof(*words->items));
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

static void free_words(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

void deploy_quote(FILE *out, const char *text)
{
    if (*text != '\0' && text[strspn(text, NAME_CHARACTERS "/")] == '\0') {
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

static const char *address_of(const struct config_host *host)
{
    return host->ip[strspn(host->ip, "0123456789")] == '\0' ? host->rpc_address : host->ip;
}

/* ssh_config may put both names into a shell command through %h and %r, where we cannot quote them. */
static bool check_host(const struct config_host *host, struct mon_error *err)
{
    const char *address = address_of(host);
    if (address[0] == '-' || address[strspn(address, NAME_CHARACTERS ":%")] != '\0')
        return mon_fail(err, "\"%s\" is not an address or a host name; correct hosts[].ip", address);
    if (host->user[0] == '-' || host->user[strspn(host->user, NAME_CHARACTERS "@")] != '\0')
        return mon_fail(err, "\"%s\" is not a user name; correct hosts[].user", host->user);
    if ((host->password != NULL && strchr(host->password, '\n') != NULL) ||
        (host->su_password != NULL && strchr(host->su_password, '\n') != NULL))
        return mon_fail(err, "a password of %s holds a line break, which ssh and su cannot take", host->id);
    return true;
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

/* `ssh -G` prints the caller's own name when ssh_config names no user. */
static bool ssh_config_names_user(const struct deploy_ssh *ssh, const struct config_host *host)
{
    struct words argv = {NULL, 0};
    add(&argv, mon_strdup("ssh"));
    if (ssh->ssh_config != NULL)
        add(&argv, mon_format("-F%s", ssh->ssh_config));
    add(&argv, mon_strdup("-G"));
    add(&argv, mon_strdup(address_of(host)));
    struct deploy_process *process = mon_calloc(1, sizeof(*process));
    process->argv = argv.items;
    process->environment = environ;
    process->idle_timeout_ms = (uint64_t)ssh->command_timeout_s * 1000;

    char strings[PASSWD_BYTES];
    struct passwd entry;
    struct passwd *caller = NULL;
    struct mon_error ignored;
    getpwuid_r(getuid(), &entry, strings, sizeof(strings), &caller);
    bool named = caller != NULL && deploy_process_run(process, &ignored) && process->status == 0;
    if (named) {
        char *lines = mon_format("\n%s", process->out.text);
        char *own = mon_format("\nuser %s\n", caller->pw_name);
        named = strstr(lines, own) == NULL;
        free(own);
        free(lines);
    }
    free(process);
    free_words(&argv);
    return named;
}

static void add_options(struct words *argv, const struct deploy_ssh *ssh, const struct config_host *host,
                        const char *proxy)
{
    static const char *const fixed[] = {"ssh",
                                        "-Tax",
                                        "-oClearAllForwardings=yes",
                                        "-oNumberOfPasswordPrompts=1",
                                        "-oServerAliveInterval=15",
                                        "-oRemoteCommand=none"};
    for (size_t i = 0; i < MON_COUNT(fixed); i++)
        add(argv, mon_strdup(fixed[i]));
    add(argv, mon_format("-oConnectTimeout=%u", ssh->config->deploy.default_timeout_s));
    add(argv, mon_format("-oBatchMode=%s", host->password != NULL ? "no" : "yes"));
    if (ssh->ssh_config != NULL)
        add(argv, mon_format("-F%s", ssh->ssh_config));
    if (ssh->accept_new_host_keys)
        add(argv, mon_strdup("-oStrictHostKeyChecking=accept-new"));
    if (host->user_given || !ssh_config_names_user(ssh, host))
        add(argv, mon_format("-l%s", host->user));
    if (host->ssh_port != 0)
        add(argv, mon_format("-p%u", host->ssh_port));
    if (host->ssh_key != NULL) {
        char *key = mon_expand_home(host->ssh_key);
        add(argv, mon_format("-i%s", key));
        free(key);
    }
    if (proxy != NULL)
        add(argv, mon_format("-oProxyCommand=%s", proxy));
}

/* -J cannot give a jump host its own key or password, so each is an ssh of its own inside ProxyCommand. */
static char *proxy_command(const struct deploy_ssh *ssh, const struct config_host *host, size_t hop,
                           const char *inner)
{
    struct words argv = {NULL, 0};
    add_options(&argv, ssh, host, inner);
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fprintf(out, "env HCOMM_SSH_HOP=%zu", hop);
    for (size_t i = 0; i < argv.count; i++) {
        fputc(' ', out);
        deploy_quote(out, argv.items[i]);
    }
    mon_close_text(out);
    char *options = double_percents(text);
    char *address = double_percents(address_of(host));
    char *command = mon_format("%s -W '[%%h]:%%p' -- %s", options, address);
    free(address);
    free(options);
    free(text);
    free_words(&argv);
    return command;
}

static bool sets(const char *entry, const char *name)
{
    return name != NULL && strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* The operator's password variables are withheld, since SendEnv in ssh_config could pass them on. */
static bool is_withheld(const struct config *config, const char *entry)
{
    static const char *const replaced[] = {"SSH_ASKPASS", "SSH_ASKPASS_REQUIRE", "DISPLAY", "SHELL"};
    bool withheld = strncmp(entry, "HCOMM_SSH_", strlen("HCOMM_SSH_")) == 0;
    for (size_t i = 0; !withheld && i < MON_COUNT(replaced); i++)
        withheld = sets(entry, replaced[i]);
    for (size_t i = 0; !withheld && i < config->host_count; i++)
        withheld =
            sets(entry, config->hosts[i].password_env) || sets(entry, config->hosts[i].su_password_env);
    return withheld;
}

static void add_environment(struct words *environment, const struct config *config)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        if (!is_withheld(config, *entry))
            add(environment, mon_strdup(*entry));
    }
    char *askpass = deploy_library_path("hcomm_monitor/askpass");
    add(environment, mon_format("SSH_ASKPASS=%s", askpass));
    free(askpass);
    /* OpenSSH before 8.4 asks SSH_ASKPASS only if there is a DISPLAY. */
    static const char *const fixed[] = {"SSH_ASKPASS_REQUIRE=force", "DISPLAY=none", "SHELL=/bin/sh",
                                        "HCOMM_SSH_HOP=0"};
    for (size_t i = 0; i < MON_COUNT(fixed); i++)
        add(environment, mon_strdup(fixed[i]));
}

struct secrets {
    int fds[DEPLOY_MAX_JUMPS + 1];
    size_t count;
};

/* askpass reads it from our memory. In the environment, a wide SendEnv would hand it to other hosts. */
static bool offer_password(const char *password, size_t hop, struct secrets *secrets,
                           struct words *environment, struct mon_error *err)
{
    int fd = memfd_create("askpass", MFD_CLOEXEC);
    if (fd >= 0)
        secrets->fds[secrets->count++] = fd;
    if (fd < 0 || !mon_write_all(fd, password, strlen(password)))
        return mon_fail(err, "cannot hold a password for ssh: %s; lower --parallel", strerror(errno));
    add(environment, mon_format("HCOMM_SSH_SECRET_%zu=/proc/%d/fd/%d", hop, getpid(), fd));
    return true;
}

static bool build_command(const struct deploy_ssh *ssh, size_t host, bool through_su, struct words *argv,
                          struct words *environment, struct secrets *secrets, struct mon_error *err)
{
    const struct config_host *chain[DEPLOY_MAX_JUMPS + 1] = {&ssh->config->hosts[host]};
    size_t length = 1;
    for (size_t jump = chain[0]->jump_host; jump != CONFIG_NO_HOST; jump = chain[length++]->jump_host) {
        if (length == MON_COUNT(chain))
            return mon_fail(err, "deploy.control_topo puts it behind more than %d jump hosts",
                            DEPLOY_MAX_JUMPS);
        chain[length] = &ssh->config->hosts[jump];
    }
    add_environment(environment, ssh->config);
    for (size_t hop = 0; hop < length; hop++) {
        if (!check_host(chain[hop], err))
            return false;
        if (chain[hop]->password != NULL &&
            !offer_password(chain[hop]->password, hop, secrets, environment, err))
            return false;
    }
    char *proxy = NULL;
    for (size_t hop = length - 1; hop > 0; hop--) {
        char *outer = proxy_command(ssh, chain[hop], hop, proxy);
        free(proxy);
        proxy = outer;
    }
    add_options(argv, ssh, chain[0], proxy);
    free(proxy);
    add(argv, mon_strdup("--"));
    add(argv, mon_strdup(address_of(chain[0])));
    add(argv,
        mon_strdup(through_su ? "exec su root -s /bin/sh -c " RUN_SCRIPT : "exec /bin/sh -c " RUN_SCRIPT));
    return true;
}

static bool explain(const struct config_host *host, struct deploy_output *errors, struct mon_error *err)
{
    if (strstr(errors->text, "HAS CHANGED") != NULL)
        return mon_fail(err, "a host key on the way has changed; find out why, then correct known_hosts");
    if (strstr(errors->text, "Host key verification failed") != NULL)
        return mon_fail(err, "a host key on the way is unknown; add it to known_hosts, or pass "
                             "--accept-new-host-keys");
    const char *line = deploy_output_last_line(errors);
    if (strstr(line, "Permission denied") == NULL)
        return mon_fail(err, "%s", *line != '\0' ? line : "ssh failed and gave no reason");
    if (host->password_env != NULL && host->password == NULL)
        return mon_fail(err, "%s The variable %s is not set.", line, host->password_env);
    return mon_fail(err, "%s Check user, ssh_key and password_env.", line);
}

/* sshd drops connections at random when too many are logging in at once (MaxStartups). */
static bool was_turned_away(const struct deploy_process *process)
{
    const char *text = process->errors.text;
    return process->status == SSH_FAILED && strstr(text, "_exchange_identification") != NULL &&
           strstr(text, "denied") == NULL && strstr(text, "failed") == NULL &&
           strstr(text, "connect to host") == NULL;
}

bool deploy_ssh_run(const struct deploy_ssh *ssh, size_t host, const struct deploy_script *script,
                    struct deploy_process *process, struct mon_error *err)
{
    const struct config_host *target = &ssh->config->hosts[host];
    struct words argv = {NULL, 0};
    struct words environment = {NULL, 0};
    struct iovec *input = mon_calloc(script->file_count + 1, sizeof(*input));
    char *head = mon_format("%s\n@script %zu\n%s", script->through_su ? target->su_password : "",
                            strlen(script->text), script->text);
    input[0] = (struct iovec){head, strlen(head)};
    for (size_t i = 0; i < script->file_count; i++)
        input[i + 1] = script->files[i];

    struct secrets secrets = {.count = 0};
    bool ok = build_command(ssh, host, script->through_su, &argv, &environment, &secrets, err);
    process->argv = argv.items;
    process->environment = environment.items;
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
        ok = explain(target, &process->errors, err);

    for (size_t i = 0; i < secrets.count; i++)
        close(secrets.fds[i]);
    explicit_bzero(head, strlen(head));
    free(head);
    free(input);
    free_words(&environment);
    free_words(&argv);
    return ok;
}
