#include "runs.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const file_names[] = {"out", "err", "report.xml", "file", "report.json"};

void run_start(struct run *run, const char *traits, const char *const *arguments)
{
    const char *all[64] = {(CONFORM), "--json", "report.json", "--junit", "report.xml"};
    size_t count = strcmp(arguments[0], "--serve") == 0 ? 1 : 5;
    char file[96];

    *run = (struct run){.folder = "/tmp/hcomm-conform-test-XXXXXX"};
    assert_non_null(mkdtemp(run->folder));
    snprintf(file, sizeof(file), "%s/file", run->folder);
    while ((all[count++] = *arguments++))
        continue;
    run->pid = fork();
    assert_true(run->pid >= 0);
    if (run->pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (chdir(run->folder) == 0 && setenv("SPECIMEN", traits, 1) == 0 &&
        setenv("SPECIMEN_FILE", file, 1) == 0 &&
        dup2(open("out", O_CREAT | O_WRONLY | O_CLOEXEC, 0600), 1) == 1 &&
        dup2(open("err", O_CREAT | O_WRONLY | O_CLOEXEC, 0600), 2) == 2)
        execv(all[0], (char *const *)all);
    _exit(127);
}

char *run_read(const struct run *run, const char *name)
{
    char path[96], *text = NULL;
    size_t capacity = 0;

    snprintf(path, sizeof(path), "%s/%s", run->folder, name);
    FILE *file = fopen(path, "re");
    if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
        free(text);
        text = strdup("");
    }
    if (file)
        fclose(file);
    assert_non_null(text);
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void run_finish(struct run *run)
{
    char *json = NULL, **texts[] = {&run->out, &run->err, &run->junit, &run->file, &json};
    int status = 0;

    assert_int_equal(waitpid(run->pid, &status, 0), run->pid);
    run->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    for (size_t i = 0; i < COUNT(file_names); i++)
        *texts[i] = run_read(run, file_names[i]);
    run->report = json_loads(json, 0, NULL);
    free(json);
    assert_int_equal(nftw(run->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

void run_conform(struct run *run, const char *traits, const char *const *arguments)
{
    run_start(run, traits, arguments);
    run_finish(run);
}

void run_free(struct run *run)
{
    free(run->out);
    free(run->err);
    free(run->junit);
    free(run->file);
    json_decref(run->report);
}

const json_t *run_rule(const struct run *run, const char *id)
{
    const json_t *rules =
        json_object_get(json_array_get(json_object_get(run->report, "protocols"), 0), "rules");

    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (strcmp(text_at(json_array_get(rules, i), "id"), id) == 0)
            return json_array_get(rules, i);
    }
    return NULL;
}

const char *text_at(const json_t *object, const char *path)
{
    for (size_t length; *path; path += length + (path[length] == '.')) {
        length = strcspn(path, ".");
        object = json_object_getn(object, path, length);
    }
    return json_is_string(object) ? json_string_value(object) : "";
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in:\n%s", part, text);
}
