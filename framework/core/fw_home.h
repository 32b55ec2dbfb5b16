/* SPDX-License-Identifier: Apache-2.0 */
/* Where we are installed. A prefix may be made of symbolic links, so there can be several answers. */
#ifndef FW_HOME_H
#define FW_HOME_H

#include <stdbool.h>

#include "hcomm_nic.h"

/* Visits the plugin folder of our real file, then that of each link on the way to it, the outermost last.
 * A folder may come more than once. False, with errno, if our file cannot be found. */
bool fw_visit_own_folders(HcommNicFolderVisitor *visit, void *argument);

/* The absolute name, links and all, by which the library was loaded or a program that holds it was run.
 * Empty if that is unknown. */
const char *fw_reached_name(void);

#endif
