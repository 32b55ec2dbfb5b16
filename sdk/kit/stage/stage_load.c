/* Opens a stage's library and validates its table, by the rules that hold for a plugin's. */
#include <dlfcn.h>
#include <stdlib.h>

#include "hcomm_nic_caps.h"
#include "stage_private.h"

#define LEAST_TABLE_BYTES offsetof(HcommNicStageOps, create)

bool stage_is_name(const char *name)
{
    const size_t length = name != NULL ? strnlen(name, HCOMM_NIC_STAGE_MAX_NAME + 1) : 0;
    return length > 0 && length <= HCOMM_NIC_STAGE_MAX_NAME &&
           strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == length;
}

bool kit_stage_adopt(struct kit_stage *stage, const HcommNicStageOps *ops, struct kit_stage_error *error)
{
    *stage = (struct kit_stage){0};
    if (ops == NULL)
        return STAGE_FAIL(error, "HcommNicStageGetOps returned NULL; it must return a static table");
    const CommAbiHeader header = ops->header;
    if (header.magicWord != HCOMM_NIC_STAGE_MAGIC_WORD)
        return STAGE_FAIL(error, "the table's magic word is 0x%08x, not 0x%08x; use HCOMM_NIC_STAGE_HEADER",
                          header.magicWord, HCOMM_NIC_STAGE_MAGIC_WORD);
    if (header.version != HCOMM_NIC_STAGE_VERSION)
        return STAGE_FAIL(error, "it was built for stage ABI version %u; this release runs version %u",
                          header.version, HCOMM_NIC_STAGE_VERSION);
    if (header.size < LEAST_TABLE_BYTES || header.size % sizeof(void *) != 0)
        return STAGE_FAIL(error, "the table's size is %u; it must be at least %zu, and end with a whole slot",
                          header.size, LEAST_TABLE_BYTES);

    HcommNicCopyTable(ops, HCOMM_NIC_STAGE_MAGIC_WORD, LEAST_TABLE_BYTES, &stage->ops, sizeof stage->ops);
    if (!stage_is_name(stage->ops.name))
        return STAGE_FAIL(error, "the stage's name must be 1 to %u letters, digits, _ and -",
                          HCOMM_NIC_STAGE_MAX_NAME);
    if (stage->ops.outgoing == NULL && stage->ops.incoming == NULL)
        return STAGE_FAIL(error, "stage %s has neither `outgoing` nor `incoming`", stage->ops.name);
    return stage_declare_params(stage, error);
}

bool kit_stage_open(struct kit_stage *stage, const char *path, struct kit_stage_error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    struct kit_stage_error cause;

    *stage = (struct kit_stage){.library = library};
    if (library == NULL)
        return STAGE_FAIL(error, "cannot load the stage: %s", dlerror());
    const HcommNicStageGetOpsFunc get_ops = (HcommNicStageGetOpsFunc)dlsym(library, "HcommNicStageGetOps");
    if (get_ops == NULL)
        return STAGE_FAIL(error, "%.200s is not a stage: it does not export HcommNicStageGetOps", path);
    const bool valid = kit_stage_adopt(stage, get_ops(), &cause);
    stage->library = library;
    return valid || STAGE_FAIL(error, "%.160s is refused: %.220s", path, cause.text);
}

void kit_stage_close(struct kit_stage *stage)
{
    for (uint32_t i = 0; i < HCOMM_NIC_STAGE_MAX_PARAMS; i++)
        free((void *)stage->values[i].text);
    if (stage->library != NULL)
        dlclose(stage->library);
    *stage = (struct kit_stage){0};
}
