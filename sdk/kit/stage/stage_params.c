/* Checks a stage's parameters against its own declarations. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "stage_private.h"

enum {
    LIST_BYTES = 200
};

static void add_word(char list[LIST_BYTES], const char *word)
{
    const size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, "%s%s", used > 0 ? ", " : "", word);
}

static bool read_integer(const HcommNicStageParam *param, const char *text, int64_t *number,
                         struct kit_stage_error *error)
{
    char *end = NULL;

    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno == 0 && end != text && *end == '\0' && !isspace((unsigned char)text[0]) &&
        *number >= param->min && *number <= param->max)
        return true;
    return STAGE_FAIL(error, "%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%.60s\"",
                      param->name, param->min, param->max, text);
}

static bool read_choice(const HcommNicStageParam *param, const char *text, int64_t *number,
                        struct kit_stage_error *error)
{
    char list[LIST_BYTES] = "";

    for (*number = 0; param->choices[*number] != NULL; ++*number) {
        if (strcmp(param->choices[*number], text) == 0)
            return true;
        add_word(list, param->choices[*number]);
    }
    return STAGE_FAIL(error, "%s must be one of %s; not \"%.60s\"", param->name, list, text);
}

static bool assign(const HcommNicStageParam *param, const char *text, HcommNicStageValue *value,
                   struct kit_stage_error *error)
{
    int64_t number = 0;

    if ((param->type == HCOMM_NIC_PARAM_INT && !read_integer(param, text, &number, error)) ||
        (param->type == HCOMM_NIC_PARAM_CHOICE && !read_choice(param, text, &number, error)))
        return false;
    char *copy = strdup(text);
    if (copy == NULL)
        return STAGE_FAIL(error, "out of memory for %s", param->name);
    free((void *)value->text);
    *value = (HcommNicStageValue){copy, number};
    return true;
}

bool stage_declare_params(struct kit_stage *stage, struct kit_stage_error *error)
{
    const HcommNicStageOps *ops = &stage->ops;
    struct kit_stage_error cause;

    if (ops->paramCount > HCOMM_NIC_STAGE_MAX_PARAMS || (ops->paramCount > 0 && ops->params == NULL))
        return STAGE_FAIL(error, "stage %s must list its parameters in `params`, at most %u of them",
                          ops->name, HCOMM_NIC_STAGE_MAX_PARAMS);
    for (uint32_t i = 0; i < ops->paramCount; i++) {
        const HcommNicStageParam *param = &ops->params[i];
        if (!stage_is_name(param->name) || param->type > HCOMM_NIC_PARAM_TEXT ||
            (param->type == HCOMM_NIC_PARAM_CHOICE && param->choices == NULL))
            return STAGE_FAIL(error,
                              "params[%u] of stage %s needs a name, a type and, for a choice, its words", i,
                              ops->name);
        for (uint32_t earlier = 0; earlier < i; earlier++)
            if (strcmp(ops->params[earlier].name, param->name) == 0)
                return STAGE_FAIL(error, "stage %s declares %s twice", ops->name, param->name);
        if (param->defaultValue != NULL && !assign(param, param->defaultValue, &stage->values[i], &cause))
            return STAGE_FAIL(error, "stage %s has a bad default: %.300s", ops->name, cause.text);
    }
    return true;
}

bool kit_stage_set(struct kit_stage *stage, const char *name, const char *text, struct kit_stage_error *error)
{
    char list[LIST_BYTES] = "";

    for (uint32_t i = 0; i < stage->ops.paramCount; i++) {
        if (strcmp(stage->ops.params[i].name, name) == 0)
            return assign(&stage->ops.params[i], text, &stage->values[i], error);
        add_word(list, stage->ops.params[i].name);
    }
    return STAGE_FAIL(error, "stage %s has no parameter \"%.60s\"; it takes %s", stage->ops.name, name,
                      list[0] != '\0' ? list : "none");
}

bool stage_check_complete(const struct kit_stage *stage, struct kit_stage_error *error)
{
    for (uint32_t i = 0; i < stage->ops.paramCount; i++) {
        const HcommNicStageParam *param = &stage->ops.params[i];
        if (stage->values[i].text == NULL)
            return STAGE_FAIL(error, "stage %s: the parameter %s is required. %.200s", stage->ops.name,
                              param->name, param->help != NULL ? param->help : "");
    }
    return true;
}
