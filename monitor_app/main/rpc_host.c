/* rpc_host: the agent under upstream's name. It is all that a host is sent, so it can also inspect. */
#include <string.h>

#include "commands.h"
#include "program.h"

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "inspect") == 0)
        return program_run(inspect_command, argc - 1, argv + 1);
    return program_run(agent_command, argc, argv);
}
