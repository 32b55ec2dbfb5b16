/* The reason that a call failed, worded for the operator. */
#ifndef MONITOR_PROBLEM_H
#define MONITOR_PROBLEM_H

#include <stdbool.h>

struct problem {
    char text[768];
};

/* Fills @problem and returns false, so that a failing function can end with it. */
bool problem_set(struct problem *problem, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "PREFIX: " before the text, and returns false. */
bool problem_prefix(struct problem *problem, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
