/* What the stage runner's own files share. */
#ifndef STAGE_PRIVATE_H
#define STAGE_PRIVATE_H

#include <stdio.h>

#include "kit_stage.h"

/* Fills in the error and yields false. */
#define STAGE_FAIL(error, ...) (snprintf((error)->text, sizeof((error)->text), __VA_ARGS__), false)

bool stage_is_name(const char *name);
/* Checks the declarations of a stage's parameters, and gives each its default. */
bool stage_declare_params(struct kit_stage *stage, struct kit_stage_error *error);
/* Refuses a stage whose required parameter has no value. */
bool stage_check_complete(const struct kit_stage *stage, struct kit_stage_error *error);

#endif
