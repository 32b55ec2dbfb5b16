/* `hcomm-monitor replay`: analyses a recorded run again. */
#ifndef MONITOR_REPLAY_H
#define MONITOR_REPLAY_H

/* argv[0] is the command's name. Returns the exit status. */
int replay_main(int argc, char **argv);

#endif
