#!/usr/bin/env bash
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
unset ASCEND_HOME_PATH HCOMM_NIC_PLUGIN_SO
info=$build/hcomm-info
mocks=$build/tests/mock_plugins

exits 0 "$info" --json
json_holds '.protocols[] | select(.protocol == 2) | .name == "shm" and .path == null'
json_holds '.plugins[0].caps | (.slots | length) == 24 and .options[0].default == "120000"'

HCOMM_NIC_PLUGIN_SO=$mocks/mock_whole.so:$mocks/mock_needs_library.so exits 1 "$info"
printed "2000  mock ($mocks/mock_whole.so)"
printed "libmock_absent.so"

exits 1 "$info" "$mocks/mock_no_channel.so"
printed "dlsym HcommNicPluginCreateChannel"
MOCK_PLUGIN_DOES=bad_magic exits 1 "$info" "$mocks/mock_whole.so"
printed "magicWord[0x00001234] mismatch, expected[0x0fcf0f1f]"
MOCK_PLUGIN_DOES=old_table exits 1 "$info" "$mocks/mock_whole.so"
printed "pre-RFC"
MOCK_PLUGIN_DOES=old_table HCOMM_NIC_PLUGIN_SO=$mocks/mock_whole.so exits 1 "$info"
MOCK_PLUGIN_DOES=old_channel_table exits 1 "$info" "$mocks/mock_whole.so"
printed "channel ops size[112]"
exits 0 "$info" "$mocks/mock_whole.so"
printed "the endpoint's and the channel's are valid"
MOCK_PLUGIN_DOES=await_peer exits 0 "$info" "$mocks/mock_whole.so"
printed "a channel with no peer kept it waiting"
MOCK_PLUGIN_DOES=crash_in_channel exits 0 "$info" "$mocks/mock_whole.so"
printed "a channel with no peer ended the process"
MOCK_PLUGIN_DOES=overflow exits 0 "$info" "$mocks/mock_whole.so" --json
json_holds '.plugins[0].caps | (.devices | length) == 256 and (.options | length) == 64'
printed "only 256 of the 257 devices"
printed "only 64 of its 65 options"
MOCK_PLUGIN_DOES=crash exits 1 "$info" "$mocks/mock_whole.so"
printed "crashed while it was being loaded, with signal 6"
MOCK_PLUGIN_DOES="exit" exits 1 "$info" "$mocks/mock_whole.so" --json
json_holds '.plugins[0] | .accepted == false and (.reason | contains("exit status 0"))'

MOCK_PLUGIN_DOES=rude exits 0 "$info" "$mocks/mock_whole.so" --json
json_holds '.plugins[0].name == "a\"b\\c\n\u001b[2J\ufffd"'
MOCK_PLUGIN_DOES=rude exits 0 "$info" "$mocks/mock_whole.so"
printed 'a"b\c??[2J?'

cp "$mocks/mock_whole.so" "$scratch/plugin.so.1"
ASCEND_HOME_PATH=$scratch exits 0 "$info" "$scratch/plugin.so.1"
printed "does not end in .so"
printed "CANN ignores HCOMM_NIC_PLUGIN_SO"

exits 2 "$info" "$scratch/none.so"
exits 2 sh -c "'$info' >/dev/full"
complained "No space left on device"
exits 2 "$info" --jsom
exits 0 "$info" --help
exits 0 "$info" --version
