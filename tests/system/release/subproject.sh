#!/usr/bin/env bash
# A vendor's project fetches this one from a git URL, and builds only the SDK, the framework and the tools.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

git init -q origin
git -C "$HCOMM_SOURCE_DIR" ls-files -z --cached --others --exclude-standard |
    tar -C "$HCOMM_SOURCE_DIR" --null -T - --ignore-failed-read -c | tar -C origin -x
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@example.invalid commit -qm "The tree under test"

cp -r origin/sdk/template vendor
sed -i "/^project(/a include(FetchContent)\\
FetchContent_Declare(hcomm_nic GIT_REPOSITORY file://$scratch/origin GIT_TAG $(git -C origin rev-parse HEAD))\\
FetchContent_MakeAvailable(hcomm_nic)" vendor/CMakeLists.txt
exits 0 cmake -S vendor -B vendor/build -G Ninja -DHCOMM_BUILD_{PLUGINS,MOCKS,MONITOR}=OFF
exits 0 cmake --build vendor/build
exits 0 ctest --test-dir vendor/build --no-tests=error --output-on-failure

# A folder that no list names must not drop out unseen.
mkdir origin/framework/forgotten
touch origin/framework/forgotten/CMakeLists.txt
exits 1 cmake -S origin -B unlisted
complained "forgotten/CMakeLists.txt"
