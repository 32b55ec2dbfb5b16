/* What every program of the monitor does around its command. */
#ifndef MONITOR_PROGRAM_H
#define MONITOR_PROGRAM_H

/*
 * Returns the command's exit status, or 2 if it was 0 and the results could not be written. From here on the
 * libraries treat a lack of memory as mon_malloc() does, so none returns half a result.
 */
int program_run(int (*command)(int argc, char **argv), int argc, char **argv);

#endif
