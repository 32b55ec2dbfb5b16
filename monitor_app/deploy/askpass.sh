#!/bin/sh
# Answers the prompts of an ssh that `hcomm-monitor deploy` started. Each hop of a jump chain is told its own
# number, so a host is only ever offered its own password.
case ${1-} in
*'(yes/no'* | *"type 'yes'"*) echo no ;;
*) exec cat "$(printenv "HCOMM_SSH_SECRET_${HCOMM_SSH_HOP:?}")" ;;
esac
