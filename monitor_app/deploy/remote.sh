#!/bin/sh
# What `hcomm-monitor deploy` runs on a host. The controller puts these before it, as quoted text:
#   to_path login_home host_key backend port env_file binary_link config_link replace_upstream
#   replace_key key_digest
# and after it, calls of the functions at the end. Files follow on standard input. Answers are "@key value".
# shellcheck disable=SC2154

exec 3<&0 </dev/null
umask 077
LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin
export LC_ALL PATH

# A shell that logs in without a terminal rarely has CANN's environment, so every command that needs it is
# started through this. Arguments: the environment script, a library folder, the command.
# shellcheck disable=SC2016
loader='
script=$1 libraries=$2
shift 2
load() { . "$script"; }
[ -z "$script" ] || load >/dev/null 2>&1
driver=/usr/local/Ascend/driver
[ ! -d $driver ] || libraries=$libraries:$driver/lib64:$driver/lib64/common:$driver/lib64/driver
export PATH="$PATH:$driver/tools" LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$@"'
shell=$(command -v bash || echo /bin/sh)

say() { printf '@%s %s\n' "$1" "$(printf '%s' "${2-}" | tr '\n\t' '  ')"; }

fail() {
    say error "$1"
    exit 1
}

# absolute PATH BASE: "~" is the login user's home, even under su.
absolute() {
    # shellcheck disable=SC2088
    case $1 in
    /*) printf %s "$1" ;;
    '~' | '~/'*) printf %s "${login_home:-$HOME}${1#?}" ;;
    *) printf %s "$2/${1#./}" ;;
    esac
}

# Hosts may share one home directory, so each has a folder of its own.
locate() {
    root=$(readlink -m -- "$(absolute "$to_path" "${login_home:-$HOME}")")
    state=$root/hcomm-agent/$host_key
    binary_link=$(absolute "$binary_link" "$root")
    config_link=$(absolute "$config_link" "$root")
}

can_see_state() {
    for folder in "$root/hcomm-agent" "$state"; do
        [ ! -e "$folder" ] || [ -x "$folder" ] || return 1
    done
}

# A recorded process id is believed only while that process runs our program.
own_pid() {
    pid=$(cat "$state/agent.pid" 2>/dev/null) || return 1
    case $(readlink "/proc/$pid/exe" 2>/dev/null) in
    "$state"/*) echo "$pid" ;;
    *) return 1 ;;
    esac
}

holds_port() {
    listeners=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null |
        sed -n "s/^ *[0-9]*: [0-9A-F]*:$(printf %04X "$port") [^ ]* 0A\( *[^ ]*\)\{5\} *\([0-9]*\) .*/socket:[\2]/p")
    [ -n "$listeners" ] && readlink "/proc/$1/fd/"* 2>/dev/null | grep -qFx "$listeners"
}

# Programs named rpc_host that deploy did not start, and that hold our port or run from our path.
upstream_pids() {
    grep -lx rpc_host /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3 | while read -r pid; do
        case $(readlink "/proc/$pid/exe" 2>/dev/null) in
        '' | */hcomm-agent/*/current/bin/rpc_host*) ;;
        "$binary_link" | "$binary_link (deleted)") echo "$pid" ;;
        *) ! holds_port "$pid" || echo "$pid" ;;
        esac
    done
}

# key_file PID: where one of our agents got its key, as far as its command line tells.
key_file() {
    file=$(tr '\0' '\n' <"/proc/$1/cmdline" | sed -n -e 's/^--key-file=//p' -e '/^--key-file$/{n;p;}' | tail -n 1)
    [ -n "$file" ] && absolute "$file" "/proc/$1/cwd"
}

# Agents of ours that were started by hand or by systemd. Upstream's has no key.
keyed_upstream_pids() {
    for other in $(upstream_pids); do
        ! grep -qF hcomm-monitor/control.key "/proc/$other/exe" 2>/dev/null || echo "$other"
    done
}

compare_key() {
    digest=$({ tr -cd 0-9A-Fa-f <"$1" | tr A-F a-f && echo; } 2>/dev/null | sha256sum)
    if [ "${digest%% *}" = "$key_digest" ]; then verdict=${verdict:-same}; else verdict=other; fi
}

# "same" or "other", for the agents that a start would replace; nothing if there is none. One that ended without
# being stopped, as at a reboot, counts: its controller is waiting for it.
agent_key() {
    verdict=
    if own_pid >/dev/null || { [ -e "$state/agent.pid" ] && [ -e "$state/stamp" ]; }; then
        compare_key "$state/current/control.key"
    fi
    for agent in $(keyed_upstream_pids); do compare_key "$(key_file "$agent")"; done
    echo "$verdict"
}

alive() { readlink "/proc/$1/exe" >/dev/null 2>&1; }

end_process() {
    for signal in TERM KILL; do
        kill -s "$signal" "$1" 2>/dev/null
        tries=100
        while alive "$1" && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done
        alive "$1" || return 0
    done
    fail "process $1 does not end; it may be stuck in a driver"
}

find_environment() {
    if [ -n "$env_file" ]; then
        [ -r "$env_file" ] || fail "cannot read $env_file, which --env-file names"
    elif [ "$backend" = hccn ]; then
        for file in "${ASCEND_HOME_PATH:-/usr/local/Ascend}/set_env.sh" \
            /usr/local/Ascend/ascend-toolkit/set_env.sh /usr/local/Ascend/cann/set_env.sh; do
            [ -r "$file" ] && env_file=$file && break
        done
    fi
}

loaded() { "$shell" -c "$loader" sh "$env_file" "$@" 3<&- 9<&-; }

has_library() {
    loaded "$state/current/lib" printenv LD_LIBRARY_PATH | tr : '\n' | {
        while read -r folder; do [ ! -e "$folder/$1" ] || exit 0; done
        exit 1
    } || ldconfig -p 2>/dev/null | grep -qF "$1"
}

check_hccn() {
    [ "$(id -u)" = 0 ] ||
        fail "hccn_tool's traceroute needs root; log in as root, or give this host su_password_env"
    loaded "$state/current/lib" sh -c 'command -v hccn_tool' >/dev/null ||
        fail "hccn_tool is neither on PATH nor in /usr/local/Ascend/driver/tools; install the NPU driver"
    advice="name CANN's set_env.sh with --env-file"
    has_library libascendcl.so || fail "CANN's libascendcl.so is not found over SSH; $advice"
    has_library libhccl_plf.so || has_library libhcomm.so ||
        fail "CANN's libhccl_plf.so is not found over SSH; $advice"
}

check_libraries() {
    plugin=$1/lib/hcomm_plugin/libhcomm_nic_$backend.so
    [ -e "$plugin" ] || plugin=$1/bin/rpc_host
    missing=$(loaded "$1/lib" ldd "$1/bin/rpc_host" "$plugin" 2>&1 |
        sed -n 's/^[[:space:]]*\([^ ]*\) => not found.*/\1/p' | sort -u)
    [ -z "$missing" ] || fail "libraries are missing: $missing; install them, or add them to the bundle's lib/"
    version=$(loaded "$1/lib" "$1/bin/rpc_host" --version 2>&1) || fail "the agent does not run here: $version"
}

lock() {
    exec 9<"$state"
    ! command -v flock >/dev/null || flock -w 30 9 || fail "another deploy is at work in $state"
}

# Upstream's paths become links to our files, unless something else is there.
link() {
    case $(readlink -- "$2" 2>/dev/null) in
    */hcomm-agent/*) ;;
    *) [ ! -e "$2" ] && [ ! -L "$2" ] || return 0 ;;
    esac
    (umask 022 && mkdir -p -- "${2%/*}" && ln -sfn -- "$1" "$2") 2>/dev/null
}

refuse_upstream() {
    others=$(upstream_pids)
    [ -z "$others" ] || [ -n "$replace_upstream" ] ||
        fail "an rpc_host that deploy did not start is running (process $others); --replace-upstream ends it"
}

describe() {
    say arch "$(uname -m)"
    say uid "$(id -u)"
    say home "$HOME"
    locate
    can_see_state || fail "$state belongs to another user; log in as that user, or give su_password_env"
    if pid=$(own_pid); then
        say pid "$pid"
        say stamp "$(cat "$state/stamp" 2>/dev/null)"
        say version "$(cat "$state/version" 2>/dev/null)"
    elif [ -e "$state/agent.log" ]; then
        say log "$(tail -n 1 "$state/agent.log")"
    fi
    [ ! -e "$state/agent.pid" ] || say unstopped
}

check() {
    say key "$(agent_key)"
    find_environment
    [ "$backend" != hccn ] || check_hccn
    folder=$state
    while [ ! -e "$folder" ]; do folder=$(dirname -- "$folder"); done
    if [ ! -d "$folder" ] || [ ! -w "$folder" ]; then
        fail "$(id -un) cannot create files in $folder; change deploy.to_path"
    fi
    refuse_upstream
}

begin_install() {
    locate
    find_environment
    { (umask 022 && mkdir -p "$root/hcomm-agent") && mkdir -p "$state"; } || fail "cannot create $state"
    lock
    rm -rf "$state/new"
}

# receive NAME MODE SIZE
receive() {
    file=$state/new/$1
    if ! { mkdir -p "${file%/*}" && head -c "$3" <&3 >"$file" && chmod "$2" "$file"; } ||
        [ "$(wc -c <"$file")" -ne "$3" ]; then
        rm -rf "$state/new"
        fail "cannot write $file; is the disk full?"
    fi
}

# finish_install STAMP AGENT_ARGUMENT...: the running agent is ended only once the new one is known to load.
finish_install() {
    stamp=$1
    shift
    check_libraries "$state/new"
    refuse_upstream
    if [ -z "$replace_key" ] && [ "$(agent_key)" = other ]; then
        rm -rf "$state/new"
        fail "an agent with another control key has just started here; deploy again"
    fi
    for other in $others; do end_process "$other"; done
    if [ -n "$replace_upstream" ] && [ -f "$binary_link" ] && [ ! -L "$binary_link" ]; then
        mv -n -- "$binary_link" "$binary_link.upstream"
    fi
    if pid=$(own_pid); then
        end_process "$pid"
        say replaced "$pid"
    fi
    rm -rf "$state/current" "$state/stamp"
    mv "$state/new" "$state/current" || fail "cannot replace $state/current"
    link "$state/current/bin/rpc_host" "$binary_link"
    link "$state/current/agent.json" "$config_link"
    [ ! -e "$state/agent.log" ] || mv -f "$state/agent.log" "$state/agent.log.1"
    : >"$state/agent.log"

    cd "$root" || fail "cannot enter $root"
    # shellcheck disable=SC2094
    setsid "$shell" -c "$loader" sh "$env_file" "$state/current/lib" "$state/current/bin/rpc_host" \
        -f "$state/current/agent.json" --key-file "$state/current/control.key" \
        --log-file "$state/agent.log" "$@" \
        >>"$state/agent.log" 2>&1 3<&- 9<&- &
    pid=$!
    echo "$pid" >"$state/agent.pid"
    tries=600
    until holds_port "$pid"; do
        sleep 0.1
        kill -0 "$pid" 2>/dev/null || fail "the agent ended at once: $(tail -n 3 "$state/agent.log")"
        [ $((tries -= 1)) -gt 0 ] || fail "the agent is not listening after a minute; see $state/agent.log"
    done
    echo "$stamp" >"$state/stamp"
    echo "$version" >"$state/version"
    say pid "$pid"
    say version "$version"
}

stop() {
    locate
    [ -d "$state" ] || return 0
    lock
    ! pid=$(own_pid) || end_process "$pid"
    rm -f "$state/agent.pid"
}
