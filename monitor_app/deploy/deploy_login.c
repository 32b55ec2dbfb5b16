/* SPDX-License-Identifier: Apache-2.0 */
#include "deploy_login.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "deploy_bundle.h"
#include "mon_file.h"

/* The base64 of "openssh-key-v1" and the cipher "none". */
#define PLAIN_OPENSSH_KEY "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"

enum {
    PASSWD_BYTES = 4096,
    MAX_SSH_KEY_BYTES = 1024 * 1024, /* OpenSSH's own limit */
};

static const char *address_of(const struct config_host *host)
{
    return host->ip[strspn(host->ip, "0123456789")] == '\0' ? host->rpc_address : host->ip;
}

/* ssh_config may put both names into a shell command through %h and %r, where we cannot quote them. */
static bool check_host(const struct config_host *host, struct mon_error *err)
{
    const char *address = address_of(host);
    if (address[0] == '-' || address[strspn(address, DEPLOY_NAME_CHARACTERS ":%")] != '\0')
        return mon_fail(err, "\"%s\" is not an address or a host name; correct hosts[].ip", address);
    if (host->user[0] == '-' || host->user[strspn(host->user, DEPLOY_NAME_CHARACTERS "@")] != '\0')
        return mon_fail(err, "\"%s\" is not a user name; correct hosts[].user", host->user);
    if ((host->password != NULL && strchr(host->password, '\n') != NULL) ||
        (host->su_password != NULL && strchr(host->su_password, '\n') != NULL))
        return mon_fail(err, "a password of %s holds a line break, which ssh and su cannot take", host->id);
    return true;
}

static bool sets(const char *entry, const char *name)
{
    return name != NULL && strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* The operator's password variables are withheld, since SendEnv in ssh_config could pass them on. */
static bool is_withheld(const struct config *config, const char *entry)
{
    static const char *const replaced[] = {"SSH_ASKPASS", "SSH_ASKPASS_REQUIRE", "SSH_ASKPASS_PROMPT",
                                           "DISPLAY", "SHELL"};
    bool withheld = strncmp(entry, "HCOMM_SSH_", strlen("HCOMM_SSH_")) == 0;
    for (size_t i = 0; !withheld && i < MON_COUNT(replaced); i++)
        withheld = sets(entry, replaced[i]);
    for (size_t i = 0; !withheld && i < config->host_count; i++)
        withheld =
            sets(entry, config->hosts[i].password_env) || sets(entry, config->hosts[i].su_password_env);
    return withheld;
}

void deploy_login_environment(const struct config *config, struct deploy_words *environment)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        if (!is_withheld(config, *entry))
            deploy_words_add(environment, mon_strdup(*entry));
    }
    char *askpass = deploy_library_path("hcomm_monitor/askpass");
    deploy_words_add(environment, mon_format("SSH_ASKPASS=%s", askpass));
    free(askpass);
    /* OpenSSH before 8.4 asks SSH_ASKPASS only if there is a DISPLAY. */
    static const char *const fixed[] = {"SSH_ASKPASS_REQUIRE=force", "DISPLAY=none", "SHELL=/bin/sh"};
    for (size_t i = 0; i < MON_COUNT(fixed); i++)
        deploy_words_add(environment, mon_strdup(fixed[i]));
}

void deploy_login_command(const struct deploy_ssh *ssh, const struct deploy_login *login,
                          struct deploy_words *argv)
{
    const struct config_host *host = login->host;
    deploy_words_add(argv, mon_strdup("ssh"));
    if (ssh->ssh_config != NULL)
        deploy_words_add(argv, mon_format("-F%s", ssh->ssh_config));
    if (login->names_user)
        deploy_words_add(argv, mon_format("-l%s", host->user));
    if (host->ssh_port != 0)
        deploy_words_add(argv, mon_format("-p%u", host->ssh_port));
    if (host->ssh_key != NULL) {
        char *key = mon_expand_home(host->ssh_key);
        deploy_words_add(argv, mon_format("-i%s", key));
        free(key);
    }
}

/* Returns the lines of `ssh -G`, each after a line break, or NULL. An ssh_config that is wrong gives none. */
static char *ssh_settings(const struct deploy_ssh *ssh, const struct deploy_login *login,
                          const char *control_path, struct mon_error *err)
{
    struct deploy_words argv = {NULL, 0};
    struct deploy_words environment = {NULL, 0};
    deploy_login_command(ssh, login, &argv);
    if (control_path != NULL)
        deploy_words_add(&argv, mon_format("-S%s", control_path));
    deploy_words_add(&argv, mon_strdup("-G"));
    deploy_words_add(&argv, mon_strdup(login->address));
    deploy_login_environment(ssh->config, &environment);
    struct deploy_process *process = mon_calloc(1, sizeof(*process));
    process->argv = argv.items;
    process->environment = environment.items;
    process->idle_timeout_ms = (uint64_t)ssh->command_timeout_s * 1000;
    char *lines = deploy_process_run(process, err) ? mon_format("\n%s", process->out.text) : NULL;
    free(process);
    deploy_words_free(&environment);
    deploy_words_free(&argv);
    return lines;
}

/* `name` is like "\nuser ". Returns its next value, or NULL, and moves `*lines` past it. */
static char *next_setting(const char **lines, const char *name)
{
    const char *value = strstr(*lines, name);
    if (value == NULL)
        return NULL;
    value += strlen(name);
    *lines = value + strcspn(value, "\n");
    return mon_format("%.*s", (int)(*lines - value), value);
}

/* `ssh -G` prints the caller's own name when ssh_config names no user. */
static bool choose_user(const struct deploy_ssh *ssh, struct deploy_login *login, const struct passwd *caller,
                        struct mon_error *err)
{
    char *settings = ssh_settings(ssh, login, NULL, err);
    if (settings == NULL)
        return false;
    char *user = next_setting(&(const char *){settings}, "\nuser ");
    login->names_user = user == NULL || strcmp(user, caller->pw_name) == 0;
    free(user);
    free(settings);
    return true;
}

/* Our children read it as /proc/PID/fd/FD. In the environment, a wide SendEnv would hand it to hosts. */
static int hold_in_memory(const char *text, struct mon_error *err)
{
    int fd = memfd_create("secret", MFD_CLOEXEC);
    if (fd >= 0 && fchmod(fd, 0600) == 0 && mon_write_all(fd, text, strlen(text)))
        return fd;
    mon_error_set(err, "cannot hold a secret for ssh: %s; lower --parallel", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* NULL if it cannot be read. A public key stands for the private one beside it, if that is there. */
static char *read_key(const char *path)
{
    const char *suffix = strrchr(path, '.');
    char *private_path = suffix != NULL && strcmp(suffix, ".pub") == 0
                             ? mon_format("%.*s", (int)(suffix - path), path)
                             : mon_strdup(path);
    char *text = NULL;
    size_t size = 0;
    struct mon_error ignored;
    bool ok = mon_read_file(mon_is_absent(private_path) ? path : private_path, MAX_SSH_KEY_BYTES, &text,
                            &size, &ignored);
    free(private_path);
    return ok ? text : NULL;
}

static void free_key(char *text)
{
    if (text != NULL)
        explicit_bzero(text, strlen(text));
    free(text);
}

static bool needs_no_passphrase(const char *key)
{
    if (strstr(key, "OPENSSH PRIVATE KEY") != NULL)
        return strstr(key, PLAIN_OPENSSH_KEY) != NULL;
    if (strstr(key, "PRIVATE KEY") != NULL)
        return strstr(key, "ENCRYPTED") == NULL;
    return strstr(key, " AAAA") != NULL; /* a public key, for ssh-agent */
}

/* ssh-keygen gets a copy, since it would refuse a file that others can read before it tried the secret. */
static bool try_passphrase(const struct deploy_ssh *ssh, const char *key, const char *secret, bool *opens,
                           struct mon_error *err)
{
    int fd = hold_in_memory(key, err);
    if (fd < 0)
        return false;
    struct deploy_words argv = {NULL, 0};
    deploy_words_add(&argv, mon_strdup("ssh-keygen"));
    deploy_words_add(&argv, mon_format("-yf/proc/%d/fd/%d", getpid(), fd));
    struct deploy_process *process = mon_calloc(1, sizeof(*process));
    process->argv = argv.items;
    process->environment = (char *const[]){NULL}; /* with no askpass and no terminal, it reads its input */
    process->input = &(struct iovec){(char *)secret, strlen(secret)};
    process->input_count = 1;
    process->idle_timeout_ms = (uint64_t)ssh->command_timeout_s * 1000;
    bool ok = deploy_process_run(process, err);
    *opens = ok && process->status == 0;
    free(process);
    deploy_words_free(&argv);
    close(fd);
    return ok;
}

/* A try is slow by design, and most hosts share their keys and their secret. */
static bool is_passphrase(const struct deploy_ssh *ssh, const char *key, const char *secret, bool *opens,
                          struct mon_error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static json_t *tried;
    char pair[DEPLOY_DIGEST_SIZE] = "";
    deploy_digest_add(pair, key, strlen(key));
    deploy_digest_add(pair, secret, strlen(secret));
    pthread_mutex_lock(&mutex);
    tried = tried != NULL ? tried : json_object();
    const json_t *known = json_object_get(tried, pair);
    *opens = json_is_true(known);
    pthread_mutex_unlock(&mutex);
    if (known != NULL)
        return true;
    if (!try_passphrase(ssh, key, secret, opens, err))
        return false;
    pthread_mutex_lock(&mutex);
    json_object_set_new(tried, pair, json_boolean(*opens));
    pthread_mutex_unlock(&mutex);
    return true;
}

/* `ssh -G` prints an IdentityFile as it was written, but expands the same tokens in a ControlPath. */
static char *identity_path(const struct deploy_ssh *ssh, const struct deploy_login *login,
                           const char *written, const struct passwd *caller, struct mon_error *err)
{
    /* Older releases take no %d there. */
    size_t home_size = strncmp(written, "~/", 2) == 0 ? 1 : strncmp(written, "%d", 2) == 0 ? 2 : 0;
    char *pattern = mon_format("%s%s", home_size != 0 ? caller->pw_dir : "", written + home_size);
    if (pattern[0] != '~' && strpbrk(pattern, "%$") == NULL)
        return pattern;
    char *settings = ssh_settings(ssh, login, pattern, err);
    char *path = settings != NULL ? next_setting(&(const char *){settings}, "\ncontrolpath ") : NULL;
    if (settings != NULL && path == NULL)
        mon_error_set(err,
                      "cannot tell whether the secret of %s is the passphrase of \"IdentityFile %s\"; write "
                      "that path in full in ssh_config",
                      login->host->id, written);
    free(settings);
    free(pattern);
    return path;
}

/* Among ssh_config's keys, or ssh's default ones, the secret belongs to the one that it opens. */
static bool search_identities(const struct deploy_ssh *ssh, struct deploy_login *login,
                              const struct passwd *caller, struct mon_error *err)
{
    char *settings = ssh_settings(ssh, login, NULL, err);
    const char *rest = settings;
    bool ok = settings != NULL;
    for (char *written;
         ok && login->locked_key == NULL && (written = next_setting(&rest, "\nidentityfile ")) != NULL;) {
        char *path = identity_path(ssh, login, written, caller, err);
        char *key = path != NULL ? read_key(path) : NULL;
        bool opens = false;
        ok = path != NULL && (key == NULL || needs_no_passphrase(key) ||
                              is_passphrase(ssh, key, login->host->password, &opens, err));
        if (opens)
            login->locked_key = mon_strdup(path);
        free_key(key);
        free(path);
        free(written);
    }
    free(settings);
    return ok;
}

/* Neither a wrong path nor a wrong passphrase may turn the secret into a password. */
static char *locked_ssh_key(const struct config_host *host)
{
    char *path = mon_expand_home(host->ssh_key);
    char *key = read_key(path);
    if (key != NULL && needs_no_passphrase(key)) {
        free(path);
        path = NULL;
    }
    free_key(key);
    return path;
}

bool deploy_login_open(const struct deploy_ssh *ssh, const struct config_host *host,
                       struct deploy_login *login, struct mon_error *err)
{
    char strings[PASSWD_BYTES];
    struct passwd entry;
    struct passwd *caller = NULL;
    *login = (struct deploy_login){host, address_of(host), host->user_given, NULL, -1};
    if (!check_host(host, err))
        return false;
    if (host->password != NULL && host->ssh_key != NULL)
        login->locked_key = locked_ssh_key(host);
    bool may_be_passphrase = host->password != NULL && login->locked_key == NULL;
    if (host->user_given && !may_be_passphrase)
        return true;
    getpwuid_r(getuid(), &entry, strings, sizeof(strings), &caller);
    if (caller == NULL)
        return mon_fail(err, "cannot look up the user with id %u, which ssh needs", getuid());
    return (host->user_given || choose_user(ssh, login, caller, err)) &&
           (!may_be_passphrase || search_identities(ssh, login, caller, err));
}

void deploy_login_close(struct deploy_login *login)
{
    if (login->secret_fd >= 0)
        close(login->secret_fd);
    free(login->locked_key);
}

bool deploy_login_offer(struct deploy_login *login, size_t hop, struct deploy_words *argv,
                        struct deploy_words *environment, struct mon_error *err)
{
    /* To ssh this says nothing. Unlike a variable, it is not inherited by what ssh starts. */
    deploy_words_add(argv, mon_format("-oSendEnv=-HCOMM_SSH_HOP_%zu", hop));
    deploy_words_add(argv, mon_format("-oBatchMode=%s", login->host->password != NULL ? "no" : "yes"));
    if (login->host->password == NULL)
        return true;
    if (login->locked_key != NULL) {
        deploy_words_add(argv, mon_strdup("-oPreferredAuthentications=gssapi-with-mic,hostbased,publickey"));
        deploy_words_add(environment, mon_format("HCOMM_SSH_KEY_%zu=%s", hop, login->locked_key));
    }
    login->secret_fd = hold_in_memory(login->host->password, err);
    deploy_words_add(environment, mon_format("HCOMM_SSH_%s_%zu=/proc/%d/fd/%d",
                                             login->locked_key != NULL ? "PASSPHRASE" : "PASSWORD", hop,
                                             getpid(), login->secret_fd));
    return login->secret_fd >= 0;
}
