#include "deploy_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mon_text.h"

struct pool {
    const struct deploy_job *job;
    const struct deploy_targets *targets;
    deploy_step *step;
    const char *verb;
    bool terminal;
    pthread_mutex_t mutex;
    size_t taken;
    size_t finished;
    size_t bad;
};

static void draw_progress(const struct pool *pool)
{
    fprintf(stderr, "\r\033[K%zu of %zu hosts %s, %zu not good", pool->finished, pool->targets->count,
            pool->verb, pool->bad);
}

static void *work(void *arg)
{
    struct pool *pool = arg;
    pthread_mutex_lock(&pool->mutex);
    while (pool->taken < pool->targets->count) {
        struct deploy_target *target = &pool->targets->items[pool->taken++];
        bool was_done = target->state != NULL;
        pthread_mutex_unlock(&pool->mutex);
        if (!was_done)
            pool->step(pool->job, target);
        pthread_mutex_lock(&pool->mutex);
        pool->finished++;
        pool->bad += target->state != NULL && !target->good;
        if (pool->terminal)
            draw_progress(pool);
        else if (!was_done && target->state != NULL)
            mon_log_info("[%zu/%zu] %s: %s", pool->finished, pool->targets->count,
                         pool->job->ssh.config->hosts[target->host].id, target->state);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

void deploy_pool_run(const struct deploy_job *job, const struct deploy_targets *targets, deploy_step *step,
                     const char *verb)
{
    struct pool pool = {
        .job = job, .targets = targets, .step = step, .verb = verb, .terminal = isatty(STDERR_FILENO)};
    pthread_mutex_init(&pool.mutex, NULL);
    if (pool.terminal)
        draw_progress(&pool);

    /* This thread works too, so it is enough however few others start. */
    pthread_t *threads = mon_calloc(targets->parallel, sizeof(*threads));
    size_t started = 0;
    while (started + 1 < targets->parallel && started + 1 < targets->count &&
           pthread_create(&threads[started], NULL, work, &pool) == 0)
        started++;
    work(&pool);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    free(threads);

    if (pool.terminal)
        fputs("\r\033[K", stderr);
    pthread_mutex_destroy(&pool.mutex);
}

size_t deploy_pool_print(const struct deploy_job *job, const struct deploy_targets *targets)
{
    int id_width = 0;
    int ip_width = 0;
    size_t bad = 0;
    for (size_t i = 0; i < targets->count; i++) {
        const struct config_host *host = &job->ssh.config->hosts[targets->items[i].host];
        id_width = (int)strlen(host->id) > id_width ? (int)strlen(host->id) : id_width;
        ip_width = (int)strlen(host->ip) > ip_width ? (int)strlen(host->ip) : ip_width;
    }
    for (size_t i = 0; i < targets->count; i++) {
        const struct deploy_target *target = &targets->items[i];
        const struct config_host *host = &job->ssh.config->hosts[target->host];
        char *line = mon_format("%-*s  %-*s  %-9s  %s", id_width, host->id, ip_width, host->ip, target->state,
                                target->detail.text);
        kit_make_printable(line);
        puts(line);
        free(line);
        bad += !target->good;
    }
    fflush(stdout);
    return bad;
}
