/* rpc_host, probe_topo and probe_controller: upstream's programs, each one subcommand under its old name. */
#include "commands.h"

int main(int argc, char **argv)
{
    return MONITOR_COMMAND(argc, argv);
}
