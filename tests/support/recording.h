/* SPDX-License-Identifier: Apache-2.0 */
/* An analysis and the run directory that records it, as the loops of probe and replay hold them. */
#ifndef TESTS_RECORDING_H
#define TESTS_RECORDING_H

#include "rundir.h"

/* NULL if it could not be written. */
static inline const struct assessment *record_turn(struct rundir *run, struct analysis *analysis,
                                                   const struct turn *input, struct mon_error *err)
{
    struct turn turn = rundir_complete_turn(run, input);
    const struct assessment *result = analysis_step(analysis, &turn);
    return rundir_write(run, &turn, result, err) ? result : NULL;
}

#endif
