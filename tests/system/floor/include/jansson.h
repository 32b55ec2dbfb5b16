/* SPDX-License-Identifier: Apache-2.0 */
/* conda-forge has no jansson 2.12, so a later one stands in, with what was added since forbidden. */
#pragma once
#include_next <jansson.h>

#undef json_object_keylen_foreach
#undef json_object_keylen_foreach_safe

/* 2.13 */
#pragma GCC poison jansson_version_str jansson_version_cmp json_object_update_recursive
#pragma GCC poison json_object_update_new json_object_update_existing_new json_object_update_missing_new
/* 2.14 */
#pragma GCC poison json_object_getn json_object_deln json_object_setn json_object_setn_nocheck
#pragma GCC poison json_object_setn_new json_object_setn_new_nocheck json_object_iter_key_len
#pragma GCC poison json_object_keylen_foreach json_object_keylen_foreach_safe
