/* Reading the JSON that a run or a discovery stored, also after another tool has saved it again. */
#ifndef MONITOR_DOCUMENT_H
#define MONITOR_DOCUMENT_H

#include <jansson.h>

#include "mon_base.h"

/* Each gives an object, or NULL. @remedy ends the message for text that is no JSON. */
json_t *document_parse(const char *text, size_t size, const char *remedy, struct mon_error *err);
json_t *document_load(const char *path, size_t max_bytes, const char *remedy, struct mon_error *err);

/* "" for anything but a string. */
const char *document_text(const json_t *value);
const char *document_text_at(const json_t *object, const char *key);

/* 1, 1.0 or "1", up to INT32_MAX. Anything else is 0. */
uint32_t document_whole_number(const json_t *value);

/* Fails, showing what was found, unless @value is the version that this release reads. */
bool document_check_version(const json_t *value, const char *key, uint32_t version, struct mon_error *err);

#endif
