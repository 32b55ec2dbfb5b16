/* Running hccn_tool: no shell, a deadline, and a bound on what it may print. */
#ifndef HCCN_COMMAND_H
#define HCCN_COMMAND_H

#include "hccn_parse.h"

enum {
    HCCN_MAX_OUTPUT_BYTES = 32 * 1024,
    HCCN_MAX_WORDS = 16,
};

struct hccn_output {
    int exit_status;
    size_t length;
    char bytes[HCCN_MAX_OUTPUT_BYTES + 1]; /* stdout and stderr; one more, so that an excess shows */
};

/* Runs `hccn_tool -i DEVICE WORDS...`, where `words` ends with NULL. Any exit status is a success. */
int32_t hccn_command_run(uint32_t device, const char *const *words, uint64_t timeout_ms,
                         struct hccn_output *output);

static inline struct hccn_text hccn_output_text(const struct hccn_output *output)
{
    return (struct hccn_text){output->bytes, output->length};
}

#endif
