#!/usr/bin/env bash
# Installs what is missing, builds, and runs the demo, the tests or a program.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${HCOMM_BUILD_DIR:-$root/build}
jobs=$(nproc)

usage() {
    cat <<'USAGE'
Usage: ./run.sh COMMAND [ARGUMENT...]

  demo                    build, list the plugins, move data, find a bad link
  test [--full] [--sanitize address,undefined|thread] [CTEST_OPTION...]
                          run the tests; --full adds the slow and privileged ones
  build [CMAKE_OPTION...] build into build/ (or $HCOMM_BUILD_DIR)
  lint [FILE...]          clang-format, clang-tidy and shellcheck
  bench [NAME [ARG...]]   run the benchmarks in tests/bench, or one of them
  fuzz [SECONDS]          run each fuzz target under libFuzzer, for 180 s by default
  package                 make .deb files and a tarball in build/package
  bundle                  cross-build the agent for aarch64 hosts, for deploy to send
  deploy | topo | probe | report | migrate-config [OPTION...]
                          build, then run that hcomm-monitor command; controller is probe
USAGE
}

say() { printf '%s\n' "$*" >&2; }

# Each folder lists its Debian packages in packages.txt, as lines of "GROUP PACKAGE...".
# A package that would start a service goes in "GROUP-unpack", and its libraries in GROUP.
packages_of() {
    find "$root"/{sdk,framework,reference_plugins,mock_hw,conformance,monitor_app,tests,docs} \
        -name packages.txt -exec cat {} + 2>/dev/null |
        awk -v groups=" $* " 'NF && index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' | sort -u
}

apt_as_root() {
    local as_root=()
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "That needs root. Ask for: apt-get $*"
            exit 2
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# Installing a server would start it and enable it at boot. It is only unpacked, into
# $build/servers, where the tests look first.
unpack_servers() {
    local package folder=$build/servers
    for package in $(packages_of "${@/%/-unpack}"); do
        [[ ! -e $folder/$package.unpacked ]] || continue
        say "Unpacking the Debian package $package into $folder, without installing it"
        mkdir -p "$folder"
        (
            cd "$folder"
            rm -f "$package"_*.deb
            download=(apt-get -qq -o APT::Sandbox::User=root download "$package")
            "${download[@]}" 2>/dev/null || { apt_as_root update && "${download[@]}"; }
            dpkg-deb --extract "$package"_*.deb .
            rm "$package"_*.deb
            touch "$package.unpacked"
        ) >&2
    done
}

need() {
    local package wanted missing=()
    mapfile -t wanted < <(packages_of "$@")
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian, so nothing is installed. The equivalents of these are needed:" \
            "$(packages_of "$@" "${@/%/-unpack}" | xargs)"
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        say "Installing Debian packages: ${missing[*]}"
        # Without root, the advice should name the packages.
        if ((EUID == 0)) || command -v sudo >/dev/null; then apt_as_root update; fi
        apt_as_root install -y --no-install-recommends "${missing[@]}"
    fi
    unpack_servers "$@"
}

compile() {
    local generator=()
    [[ -e $build/CMakeCache.txt ]] || ! command -v ninja >/dev/null || generator=(-G Ninja)
    cmake -S "$root" -B "$build" "${generator[@]}" --log-level=NOTICE "$@" >&2
    cmake --build "$build" -j "$jobs" >&2
}

run_tests() {
    local groups=(build test) select=(-LE full) options=(-DBUILD_TESTS=ON) wrapper=()
    while (($#)); do
        case $1 in
        --full) groups+=(full) select=() ;;
        --sanitize)
            build=$build-${2:?--sanitize needs address,undefined or thread}
            build=${build%,undefined}
            options+=("-DHCOMM_SANITIZE=$2" -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1")
            # GCC 12's sanitizers cannot start under the wide address randomisation of recent kernels.
            if setarch -R true 2>/dev/null; then wrapper=(setarch -R); fi
            shift
            ;;
        *) break ;;
        esac
        shift
    done
    need "${groups[@]}"
    compile "${options[@]}"
    cd "$build"
    "${wrapper[@]}" ctest --output-on-failure --no-tests=error -j "$((jobs + 1))" "${select[@]}" "$@"
}

run_benchmarks() {
    local script name status=0
    need build test bench
    compile -DBUILD_TESTS=ON
    export HCOMM_BUILD_DIR=$build
    if (($#)); then
        script=$root/tests/bench/$1/run.sh
        [[ -x $script ]] || { say "No benchmark '$1': see the folders in tests/bench."; exit 2; }
        exec "$script" "${@:2}"
    fi
    for name in transport reduce roce_posting agent_cost accuracy monitor_scale; do
        printf '\n== %s\n' "$name"
        "$root/tests/bench/$name/run.sh" || status=$?
    done
    return "$status"
}

command=${1:-}
shift || true
case $command in
demo)
    need build
    compile
    HCOMM_BUILD_DIR=$build exec "$root/docs/demo.sh"
    ;;
test) run_tests "$@" ;;
build)
    need build
    compile "$@"
    ;;
lint)
    need build test lint
    HCOMM_BUILD_DIR=$build-lint exec "$root/.ci/lint" "$@"
    ;;
bench) run_benchmarks "$@" ;;
fuzz)
    need build test fuzz
    HCOMM_BUILD_DIR=$build-fuzz exec "$root/tests/fuzz/run.sh" "$@"
    ;;
package)
    need build package
    build=$build/package
    compile -DCMAKE_BUILD_TYPE=Release
    cd "$build"
    cpack -G 'DEB;TGZ' >&2
    ls "$build"/*.deb "$build"/*.tar.gz
    ;;
bundle)
    need build bundle
    exec "$root/monitor_app/packaging/build.sh" "$build"
    ;;
deploy | topo | probe | controller | report | migrate-config)
    need build
    compile
    exec "$build/hcomm-monitor" "${command/controller/probe}" "$@"
    ;;
-h | --help | help) usage ;;
--version) sed -n 's/^project(\(hcomm-nic\) VERSION \([0-9.]*\).*/\1 \2/p' "$root/CMakeLists.txt" ;;
*)
    [[ -z $command ]] || say "Unknown command '$command'."
    usage >&2
    exit 2
    ;;
esac
