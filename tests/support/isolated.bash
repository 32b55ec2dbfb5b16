# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# In place of check.bash, and first: the script runs again in its scratch folder, with its own network, /run and
# process ids. However it ends, the kernel removes all that it made, and nothing in it can reach the machine's network.
set -euo pipefail

export PATH=$PATH:/usr/sbin:/sbin
if (($$ != 1)); then
    ((EUID == 0)) || { echo "network namespaces need root" >&2; exit 1; }
    exec unshare --net --mount --pid --mount-proc --kill-child bash "$0" "$@"
fi
mount -t tmpfs -o mode=755 work /run
ip link set lo up
export TMPDIR=/run
# shellcheck source=tests/support/check.bash
source "$(dirname "${BASH_SOURCE[0]}")/check.bash"
PATH=$build/servers/usr/sbin:$build/servers/usr/bin:$PATH
chmod 755 "$scratch" # for the accounts that a test makes
cd "$scratch"
export HOME=$scratch TMPDIR=$scratch
unset SSH_AUTH_SOCK CONFIG DISP_PROBE_CONFIG http_proxy HTTP_PROXY all_proxy ALL_PROXY
