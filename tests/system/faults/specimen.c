/* Handles a failed allocation in the way that its argument names, for fault-walk to judge. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile first, *volatile second;

static void *sleeper(void *unused)
{
    sleep(60);
    return unused;
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    pthread_t thread;

    first = malloc(1);
    second = first != NULL ? malloc(1) : NULL;
    if (second != NULL || strcmp(way, "memory") != 0)
        free(first);
    if (second != NULL) {
        free(second);
        setvbuf(stdout, NULL, _IONBF, 0);
        return puts("done") < 0;
    }
    if (strcmp(way, "mute") != 0)
        perror("specimen");
    if (strcmp(way, "signal") == 0)
        raise(SIGKILL);
    if (strcmp(way, "hang") == 0 || (strcmp(way, "process") == 0 && fork() == 0))
        sleeper(NULL);
    if (strcmp(way, "descriptor") == 0)
        open("/dev/null", O_RDONLY);
    if (strcmp(way, "thread") == 0)
        pthread_create(&thread, NULL, sleeper, NULL);
    return strcmp(way, "success") == 0 ? 0 : strcmp(way, "status") == 0 ? 3 : 1;
}
