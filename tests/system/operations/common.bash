# What the tests of this folder share. Source it first, with the script's arguments.
# shellcheck disable=SC2034

# The script runs again with its own network, mounts and process ids. However it ends, the kernel removes all
# that it made, and nothing in it can reach the machine's network.
export PATH=$PATH:/usr/sbin:/sbin
if (($$ != 1)); then
    ((EUID == 0)) || { echo "network namespaces need root" >&2; exit 1; }
    exec unshare --net --mount --pid --mount-proc --kill-child bash "$0" "$@"
fi
here=$(cd "$(dirname "$0")" && pwd)
build=${HCOMM_BUILD_DIR:?}
monitor=$build/hcomm-monitor
PATH=$build/servers/usr/sbin:$build/servers/usr/bin:$PATH
mount -t tmpfs -o mode=755 work /run
ip link set lo up
work=/run/work
mkdir "$work"
cd "$work" || exit
export HOME=$work TMPDIR=$work
unset SSH_AUTH_SOCK CONFIG DISP_PROBE_CONFIG http_proxy HTTP_PROXY all_proxy ALL_PROXY

fail() {
    tail -n 8 ./*.log out err >&2 2>/dev/null || true
    echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
    exit 1
}

# expect STATUS COMMAND...: leaves the output in ./out and ./err.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    cat out err >>transcript
    ((status == wanted)) || fail "$* ended with $status, not $wanted"
}

# shows PATTERN [FILE]
shows() { grep -Eq -- "$1" "${2:-out}" || fail "${2:-out} lacks /$1/"; }

not() { ! "$@" || fail "$* should not hold"; }

eventually() {
    local deadline=$((SECONDS + 90))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}
