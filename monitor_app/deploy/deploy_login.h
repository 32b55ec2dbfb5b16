/* SPDX-License-Identifier: Apache-2.0 */
/* Whom ssh logs in as on one host, and what that host's secret may be used for. */
#ifndef DEPLOY_LOGIN_H
#define DEPLOY_LOGIN_H

#include "deploy_ssh.h"

struct deploy_login {
    const struct config_host *host;
    const char *address;
    bool names_user;  /* or else ssh_config does */
    char *locked_key; /* if not NULL, the host's `password` is this key's passphrase, and goes to no host */
    int secret_fd;
};

/* Close it even after a failure. */
bool deploy_login_open(const struct deploy_ssh *ssh, const struct config_host *host,
                       struct deploy_login *login, struct mon_error *err);
void deploy_login_close(struct deploy_login *login);

/* Adds "ssh" and the options that say who logs in where. */
void deploy_login_command(const struct deploy_ssh *ssh, const struct deploy_login *login,
                          struct deploy_words *argv);

/* The caller's environment without its secrets, and with our askpass. */
void deploy_login_environment(const struct config *config, struct deploy_words *environment);

/* Lets askpass answer the ssh with this `argv`, which is hop `hop` of a chain. */
bool deploy_login_offer(struct deploy_login *login, size_t hop, struct deploy_words *argv,
                        struct deploy_words *environment, struct mon_error *err);

#endif
