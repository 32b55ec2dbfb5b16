/* SPDX-License-Identifier: Apache-2.0 */
/* What a report says of how the plugin was set up: its libraries and its options. */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "cf_world.h"

enum {
    MAX_OPTIONS = 1024
};

static void add_line(char *lines, size_t size, const char *line)
{
    size_t used = strlen(lines);

    if (used + strlen(line) + 2 > size)
        cf_cannot_run("the plugin's libraries or options take more than %zu bytes to list", size);
    snprintf(lines + used, size - used, "%s\n", line);
}

struct listing {
    struct cf_survey *survey;
    const struct cf_plan *plan;
};

/* The program has no name here, and the kernel's library no folder. */
static int add_library(struct dl_phdr_info *info, size_t size, void *context)
{
    const struct listing *listing = context;
    const char *name =
        info->dlpi_name[0] || !listing->plan->facts.built_in ? info->dlpi_name : "/proc/self/exe";
    char path[PATH_MAX];

    (void)size;
    if (strchr(name, '/') && realpath(name, path) && strcmp(path, listing->plan->path) != 0)
        add_line(listing->survey->libraries, sizeof(listing->survey->libraries), path);
    return 0;
}

void cf_survey_libraries(struct cf_survey *survey, const struct cf_plan *plan)
{
    survey->libraries[0] = '\0';
    if (plan->facts.stage >= CF_STAGE_EXPORTS)
        dl_iterate_phdr(add_library, &(struct listing){survey, plan});
}

/* Nothing is made of how this ends: the rules judge the caps and the endpoint. */
void cf_survey(struct cf_survey *survey, struct cf_world *w)
{
    const HcommNicCaps *caps = cf_caps(&w->plugin);

    cf_survey_libraries(survey, w->plan);
    for (uint32_t i = 0; caps && caps->options && i < caps->optionCount && i < MAX_OPTIONS; i++) {
        const HcommNicOptionInfo *option = &caps->options[i];
        const char *value = option->name ? getenv(option->name) : NULL;

        if (!value || !value[0])
            value = option->defaultValue ? option->defaultValue : "";
        if (option->name)
            add_line(
                survey->options, sizeof(survey->options),
                cf_clean(cf_format("%s=%s", option->name, value).text, sizeof(struct cf_text), false).text);
    }
    cf_open_endpoint(w);
    cf_survey_libraries(survey, w->plan);
}
