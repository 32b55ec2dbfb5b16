/* hcomm-monitor: chooses the subcommand. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "mon_base.h"
#include "mon_text.h"
#include "program.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"deploy", deploy_command, "install, start, list or stop the agents, over SSH"},
    {"topo", topo_command, "discover the devices, switches and paths"},
    {"probe", probe_command, "probe turn after turn, and name bad links"},
    {"report", report_command, "turn a run into a web page and pictures"},
    {"replay", replay_command, "analyse a recorded run again"},
    {"agent", agent_command, "probe this host's devices for a controller"},
    {"inspect", inspect_command, "ask one local device for its address, switch, counters or a path"},
    {"migrate-config", migrate_command, "rewrite an older configuration as schema 2"},
    {"demo", demo_command, "find a bad link in a simulated cluster"},
};

static void print_help(FILE *out)
{
    fputs("Usage: hcomm-monitor COMMAND [OPTION...]\n\nFinds the slow or lossy link in a cluster.\n\n", out);
    for (size_t i = 0; i < MON_COUNT(commands); i++)
        fprintf(out, "  %-15s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command has --help. --version prints the version.\n", out);
}

static int choose_command(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : NULL;
    if (word == NULL || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(word != NULL ? stdout : stderr);
        return word != NULL ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
    }
    if (strcmp(word, "--version") == 0) {
        puts("hcomm-monitor " HCOMM_NIC_VERSION_STRING);
        return MON_EXIT_GOOD;
    }
    for (size_t i = 0; i < MON_COUNT(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    const char *likely = kit_suggest(word, &commands->name, MON_COUNT(commands), sizeof *commands);
    if (likely != NULL)
        mon_log_error("unknown command \"%s\"; did you mean \"%s\"?", word, likely);
    else
        mon_log_error("unknown command \"%s\"; see hcomm-monitor --help", word);
    return MON_EXIT_MISUSE;
}

int main(int argc, char **argv)
{
    return program_run(choose_command, argc, argv);
}
