/* SPDX-License-Identifier: Apache-2.0 */
/* Where we are installed. A prefix may be made of symbolic links, so there can be several answers. */
#ifndef FW_HOME_H
#define FW_HOME_H

#include <stdbool.h>

/* `distrust` is NULL, or why the folder must not be searched. */
typedef void fw_folder_visitor(const char *folder, const char *distrust, void *argument);

/* Visits the plugin folder of our real file, then that of each link on the way to it, the outermost last.
 * A folder may come more than once. False, with errno, if our file cannot be found. Not reentrant. */
bool fw_visit_own_folders(fw_folder_visitor *visit, void *argument);

/* The absolute name, links and all, by which the library was loaded or a program that holds it was run.
 * Empty if that is unknown. */
const char *fw_reached_name(void);

#endif
