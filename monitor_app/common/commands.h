/*
 * The subcommands of hcomm-monitor. Each gets its own arguments, with its name in argv[0], answers --help
 * itself, and returns an enum mon_exit.
 */
#ifndef COMMANDS_H
#define COMMANDS_H

int agent_command(int argc, char **argv);
int topo_command(int argc, char **argv);
int probe_command(int argc, char **argv);
int replay_command(int argc, char **argv);
int report_command(int argc, char **argv);
int inspect_command(int argc, char **argv);
int deploy_command(int argc, char **argv);
int migrate_command(int argc, char **argv);
int demo_command(int argc, char **argv);

#endif
