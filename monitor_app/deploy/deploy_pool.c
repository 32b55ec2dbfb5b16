#include "deploy_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mon_text.h"

struct pool {
    const struct deploy_job *job;
    const size_t *hosts;
    size_t count;
    struct deploy_result *results;
    bool terminal;
    pthread_mutex_t mutex;
    size_t taken;
    size_t finished;
    size_t bad;
};

static const struct config_host *host_at(const struct pool *pool, size_t index)
{
    return &pool->job->ssh.config->hosts[pool->hosts[index]];
}

static void draw_progress(const struct pool *pool)
{
    fprintf(stderr, "\r\033[K%zu of %zu hosts done, %zu not good", pool->finished, pool->count, pool->bad);
}

static void *work(void *arg)
{
    struct pool *pool = arg;
    pthread_mutex_lock(&pool->mutex);
    while (pool->taken < pool->count) {
        size_t index = pool->taken++;
        struct deploy_result *result = &pool->results[index];
        pthread_mutex_unlock(&pool->mutex);
        deploy_host(pool->job, pool->hosts[index], result);
        pthread_mutex_lock(&pool->mutex);
        pool->finished++;
        pool->bad += !result->good;
        if (pool->terminal)
            draw_progress(pool);
        else
            mon_log_info("[%zu/%zu] %s: %s", pool->finished, pool->count, host_at(pool, index)->id,
                         result->state);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static void print_results(const struct pool *pool)
{
    int id_width = 0;
    int ip_width = 0;
    for (size_t i = 0; i < pool->count; i++) {
        const struct config_host *host = host_at(pool, i);
        id_width = (int)strlen(host->id) > id_width ? (int)strlen(host->id) : id_width;
        ip_width = (int)strlen(host->ip) > ip_width ? (int)strlen(host->ip) : ip_width;
    }
    for (size_t i = 0; i < pool->count; i++) {
        const struct config_host *host = host_at(pool, i);
        char *line = mon_format("%-*s  %-*s  %-9s  %s", id_width, host->id, ip_width, host->ip,
                                pool->results[i].state, pool->results[i].detail.text);
        mon_make_printable(line);
        puts(line);
        free(line);
    }
    fflush(stdout);
}

size_t deploy_pool_run(const struct deploy_job *job, const size_t *hosts, size_t host_count, size_t parallel)
{
    struct pool pool = {.job = job, .hosts = hosts, .count = host_count, .terminal = isatty(STDERR_FILENO)};
    pool.results = mon_calloc(host_count, sizeof(*pool.results));
    pthread_mutex_init(&pool.mutex, NULL);
    if (pool.terminal)
        draw_progress(&pool);

    /* This thread works too, so it is enough however few others start. */
    pthread_t *threads = mon_calloc(parallel, sizeof(*threads));
    size_t started = 0;
    while (started + 1 < parallel && started + 1 < host_count &&
           pthread_create(&threads[started], NULL, work, &pool) == 0)
        started++;
    work(&pool);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    free(threads);

    if (pool.terminal)
        fputs("\r\033[K", stderr);
    print_results(&pool);
    pthread_mutex_destroy(&pool.mutex);
    free(pool.results);
    return pool.bad;
}
