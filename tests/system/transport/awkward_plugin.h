/* SPDX-License-Identifier: Apache-2.0 */
#ifndef AWKWARD_PLUGIN_H
#define AWKWARD_PLUGIN_H

enum {
    AWKWARD_PROTOCOL = 2001,
    AWKWARD_DEVICE_SHIFT = 1 << 20,
};

#endif
