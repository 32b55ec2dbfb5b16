/* What ssh and a host's shell print, none of which is trusted. */
#ifndef DEPLOY_OUTPUT_H
#define DEPLOY_OUTPUT_H

#include "mon_base.h"

enum {
    DEPLOY_MAX_OUTPUT_BYTES = 16 * 1024
};

/* The end of what was printed, when there was more than fits. */
struct deploy_output {
    char text[DEPLOY_MAX_OUTPUT_BYTES + 1];
    size_t size;
};

/* `size` is at most DEPLOY_MAX_OUTPUT_BYTES. */
void deploy_output_add(struct deploy_output *output, const char *bytes, size_t size);

/* Finds the line "@key value". `value` is "" if there is none. */
bool deploy_output_answer(const struct deploy_output *output, const char *key, char *value, size_t size);

/* The last line that says something, in place. */
const char *deploy_output_last_line(struct deploy_output *output);

#endif
