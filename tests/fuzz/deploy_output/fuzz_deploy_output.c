/* Any bytes as what a host prints, after enough to fill the buffer or not. An answer is part of one line. */
#include <stdlib.h>
#include <string.h>

#include "deploy_output.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char padding[DEPLOY_MAX_OUTPUT_BYTES - 20];
    static struct deploy_output output;
    char value[16];
    if (size > DEPLOY_MAX_OUTPUT_BYTES)
        return 0;
    output.size = 0;
    deploy_output_add(&output, padding, size % 16 == 1 ? sizeof(padding) : 0);
    deploy_output_add(&output, (const char *)data, size);
    if (strlen(output.text) != output.size || output.size > DEPLOY_MAX_OUTPUT_BYTES)
        abort();
    bool found = deploy_output_answer(&output, "arch", value, sizeof(value));
    bool present = strncmp(output.text, "@arch ", 6) == 0 || strstr(output.text, "\n@arch ") != NULL;
    if (found != present || strchr(value, '\n') != NULL ||
        strpbrk(deploy_output_last_line(&output), "\r\n") != NULL)
        abort();
    return 0;
}
