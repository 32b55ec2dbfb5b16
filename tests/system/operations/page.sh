#!/usr/bin/env bash
# page.sh MAKE_RUN: uses the report of a small and of a full-size cluster in headless Chromium.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
patience_s=90
here=$HCOMM_SOURCE_DIR/tests/system/operations
monitor=$build/hcomm-monitor

for size in "4 8 60" "512 32 12"; do
    # shellcheck disable=SC2086
    "$1" run $size
    exits 0 "$monitor" report run
    { cat run/report.html && echo '<script>' && cat "$here/drive_page.js" && echo '</script>'; } >driven.html
    # Chromium does not start as root with its sandbox.
    chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync --enable-logging=stderr \
        "--user-data-dir=$scratch/profile-${size%% *}" --window-size=1280,900 --remote-debugging-port=0 \
        "file://$scratch/driven.html" >browser.log 2>&1 &
    eventually grep -q 'CONSOLE.*\(RESULT\|Uncaught.*driven.html\)' browser.log
    kill $!
    wait $! || true
    shows 'RESULT good END' browser.log
    rm -r run browser.log
done
