/* SPDX-License-Identifier: Apache-2.0 */
/* A point in time as a person or a script writes it. */
#ifndef MONITOR_MOMENT_H
#define MONITOR_MOMENT_H

#include "mon_base.h"

/* Both refuse what could mean another time than it would be taken for, and say what to write. */

/* "2026-01-02 03:04[:05[.6]]" in local time, or with "Z", "UTC" or an offset. "T" may stand for the space. */
bool moment_from_date(const char *text, double *time_s, struct mon_error *err);

/* With `may_be_never`, a number far past any date stands for no end. */
bool moment_check_seconds(double time_s, bool may_be_never, struct mon_error *err);

#endif
