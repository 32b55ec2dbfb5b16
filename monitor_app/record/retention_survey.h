/* SPDX-License-Identifier: Apache-2.0 */
/* Which turns each piece of a run's file holds, and which turns no piece does, as in a copy of a live run. */
#ifndef RETENTION_SURVEY_H
#define RETENTION_SURVEY_H

#include <time.h>

#include "mon_base.h"

#define RETENTION_NO_END UINT64_MAX

struct retention_turns {
    uint64_t first;
    uint64_t end; /* after the last, or RETENTION_NO_END */
};

struct retention_survey {
    bool numbered; /* the run has a mark or parts, so the turns below are facts and not zeros */
    bool has_header;
    struct retention_turns *parts; /* those that hold the file, oldest first */
    size_t part_count;
    struct retention_turns *gaps; /* oldest first. Turns before the oldest part are none: see first_turn */
    size_t gap_count;
    uint64_t first_turn; /* of the oldest part surveyed, whether or not it holds the file */
    uint64_t live_turn;  /* at which the live file starts */
    bool found;          /* in a part, or live */
    time_t modified_s;   /* of the newest piece */
};

/* Leaves out parts that the last `turns` turns do not need; 0 leaves out none. Free it whatever the result.
 */
bool retention_survey(const char *run_dir, const char *name, uint64_t turns, struct retention_survey *survey,
                      struct mon_error *err);
void retention_survey_free(struct retention_survey *survey);

/* "NAME is missing for turns 3 to 5, 9 and later"; free it. */
char *retention_describe_gaps(const char *name, const struct retention_survey *survey) MON_ALLOCATES;

#endif
