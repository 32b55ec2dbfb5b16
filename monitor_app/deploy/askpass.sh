#!/bin/sh
# Answers prompts for `hcomm-monitor deploy`. Whatever ssh_config makes ssh start, such as the ssh to a
# ProxyJump host, inherits the environment and so asks here too. An ssh that deploy wrote is told from those
# by its command line, which has the number of its hop. These name files, for hop N:
#   HCOMM_SSH_PASSWORD_N, or else HCOMM_SSH_PASSPHRASE_N and the key that it opens, HCOMM_SSH_KEY_N
prompt=${1-}
hop=$(tr '\0' '\n' <"/proc/$PPID/cmdline" | sed -n 's/^-oSendEnv=-HCOMM_SSH_HOP_\([0-9]\)$/\1/p')

# Returns only if there is no such secret.
answer() { ! file=$(printenv "HCOMM_SSH_$1") || exec cat "$file"; }

# Before 8.5, a server's prompt does not start with "(user@host)", and can pass for one of ssh's own.
labels_servers() {
    case $(ssh -V 2>&1) in
    OpenSSH_8.[5-9]* | OpenSSH_9.* | OpenSSH_[1-9][0-9].*) ;;
    *) return 1 ;;
    esac
}

[ -z "${SSH_ASKPASS_PROMPT-}" ] || exit 1 # a confirmation, or a notice
case $prompt in
*'(yes/no'* | *"type 'yes'"*) exec echo no ;;
"Enter passphrase for key '"*)
    # A hop with a passphrase runs no method in which a server could ask.
    answer "PASSPHRASE_$hop"
    asked=${prompt#*\'}
    for other in $(printenv | sed -n 's/^HCOMM_SSH_KEY_\([0-9]\)=.*/\1/p'); do
        # shellcheck disable=SC3013
        [ "${asked%\'*}" -ef "$(printenv "HCOMM_SSH_KEY_$other")" ] && labels_servers && answer "PASSPHRASE_$other"
    done
    exit 1
    ;;
'Enter PIN for '*) exit 1 ;;
esac

# Refused, that ssh would try an empty password, and a few of those lock an account.
if [ -z "$hop" ]; then
    printf '@stranger %s\n' "$prompt" >&2
    kill "$PPID"
    exit 1
fi

case $(printf %s "${prompt#(*) }" | tr '[:upper:]' '[:lower:]') in
*'new '*passw* | *one-time*) ;;
*passw* | *密码* | *口令*) answer "PASSWORD_$hop" ;;
esac
exit 1
