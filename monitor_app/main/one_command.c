/* probe_topo and probe_controller: upstream's programs, each one subcommand under its old name. */
#include "commands.h"
#include "program.h"

int main(int argc, char **argv)
{
    return program_run(MONITOR_COMMAND, argc, argv);
}
