#include "deploy_output.h"

#include <string.h>

void deploy_output_add(struct deploy_output *output, const char *bytes, size_t size)
{
    if (output->size + size > DEPLOY_MAX_OUTPUT_BYTES) {
        size_t dropped = output->size + size - DEPLOY_MAX_OUTPUT_BYTES;
        output->size -= dropped;
        memmove(output->text, output->text + dropped, output->size);
    }
    for (size_t i = 0; i < size; i++)
        output->text[output->size++] = bytes[i] != '\0' ? bytes[i] : '?';
    output->text[output->size] = '\0';
}

bool deploy_output_answer(const struct deploy_output *output, const char *key, char *value, size_t size)
{
    size_t key_length = strlen(key);
    value[0] = '\0';
    for (const char *line = output->text; *line != '\0'; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        if (length > key_length + 1 && line[0] == '@' && strncmp(line + 1, key, key_length) == 0 &&
            line[key_length + 1] == ' ') {
            snprintf(value, size, "%.*s", (int)(length - key_length - 2), line + key_length + 2);
            return true;
        }
        line += length;
    }
    return false;
}

const char *deploy_output_last_line(struct deploy_output *output)
{
    const char *last = "";
    char *rest = NULL;
    for (char *line = strtok_r(output->text, "\r\n", &rest); line != NULL;
         line = strtok_r(NULL, "\r\n", &rest)) {
        /* What an ssh says when its jump host failed hides that host's own reason. */
        bool echo = strstr(line, "UNKNOWN port 65535") != NULL || strstr(line, "kex_exchange_") != NULL ||
                    strstr(line, "stdio forwarding failed") != NULL;
        if (!echo || *last == '\0')
            last = line;
    }
    return last;
}
