/* A fabric file's NICs, stages and traffic are refused with a reason, or else what arrives is intact. */
#include <dlfcn.h>
#include <stdlib.h>

#include "mock_config.h"
#include "sim_virtual.h"

enum {
    LIMIT_NS = 40000,
    MAX_LINKS = 2000 /* a larger network is only slower */
};

#define STAGE(name) (HCOMM_BUILD_DIR "/lib/hcomm_stage/libhcomm_stage_" name ".so")

/* The stages stay loaded, since libFuzzer keeps reading their counters. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    if (dlopen(STAGE("credits"), RTLD_NOW) == NULL || dlopen(STAGE("ecmp"), RTLD_NOW) == NULL ||
        dlopen(STAGE("source_routing"), RTLD_NOW) == NULL)
        abort();
    return 0;
}

/* That would load whichever library the input names. */
static bool names_a_file(struct fabric *fabric)
{
    const json_t *stages =
        json_object_get(json_object_get(fabric_config(fabric)->document.root, "network"), "stages");

    for (size_t i = 0; i < json_array_size(stages); i++)
        if (json_object_get(json_array_get(stages, i), "file") != NULL)
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fabric_error error = {""};
    struct fabric *fabric = fabric_parse((const char *)data, size, &error);
    struct sim_settings settings = {0};
    struct sim_outcome outcome = {0};

    if (fabric != NULL && !names_a_file(fabric) && fabric_link_count(fabric) <= MAX_LINKS) {
        const bool ran = sim_settings_read(&settings, fabric, &error) &&
                         sim_virtual_run(fabric, &settings, LIMIT_NS, &outcome, &error);
        if (!ran && error.text[0] == '\0')
            abort();
        for (uint32_t i = 0; ran && i < outcome.transfer_count; i++)
            if (outcome.transfers[i].corrupt ||
                outcome.transfers[i].delivered_bytes > outcome.transfers[i].bytes)
                abort();
    }
    sim_outcome_free(&outcome);
    sim_settings_free(&settings);
    fabric_free(fabric);
    return 0;
}
