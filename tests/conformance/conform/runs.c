#include "runs.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "scratch.h"

enum {
    RUN_DEADLINE_S = 600 /* a whole suite, beside others, under a sanitizer */
};

static const char *const file_names[] = {"out", "err", "report.xml", "file", "report.json"};

void run_start(struct run *run, const char *traits, const char *const *arguments)
{
    const char *all[64] = {(HCOMM_BUILD_DIR "/hcomm-mock"),
                           "run",
                           "--",
                           (CONFORM),
                           "--json",
                           "report.json",
                           "--junit",
                           "report.xml"};
    const char **command = strcmp(arguments[0], VERBS_SPECIMEN) == 0 ? all : all + 3;
    size_t count = strcmp(arguments[0], "--serve") == 0 ? 4 : 8;
    char file[PATH_MAX];

    *run = (struct run){.folder = scratch_make()};
    snprintf(file, sizeof(file), "%s/file", run->folder);
    while ((all[count++] = *arguments++))
        continue;
    run->pid = child_fork();
    if (run->pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* so that it ends its workers */
    assert_int_equal(chdir(run->folder), 0);
    setenv("SPECIMEN", traits, 1);
    setenv("SPECIMEN_FILE", file, 1);
    child_redirect("out", "err");
    child_exec(command);
}

char *run_read(const struct run *run, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", run->folder, name);
    char *text = scratch_has(path) ? scratch_read(path) : strdup("");
    assert_non_null(text);
    return text;
}

void run_finish(struct run *run)
{
    char *json = NULL, **texts[] = {&run->out, &run->err, &run->junit, &run->file, &json};

    run->status = child_wait_for(run->pid, RUN_DEADLINE_S);
    for (size_t i = 0; i < COUNT(file_names); i++)
        *texts[i] = run_read(run, file_names[i]);
    run->report = json_loads(json, 0, NULL);
    free(json);
    assert_int_equal(scratch_remove(run->folder), 0);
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
