/* Compares what a verbs device does with a transcript of what the kernel's Soft-RoCE did. */
#ifndef TRANSCRIPT_H
#define TRANSCRIPT_H

#include "verbs_rig.h"

/* NULL prints a new transcript in place of comparing. */
void transcript_open(const char *path);
/* Names the next observation. */
void scene(const char *format, ...) __attribute__((format(printf, 1, 2)));
void saw(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Observes a call's errno value. */
void saw_error(int error);
/* Observes `error`, then each end's completions, events and state, and whether b's memory has changed. */
void saw_outcome(int error);
/* The observations that differed, and the lines that were not reached. */
int transcript_close(void);

#endif
