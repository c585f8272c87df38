// JSON text, as stores and profiles have it. Messages name no file.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/status.h"

// A tree takes up to a hundred times the memory of its text, so values are limited as well.
typedef struct tm_json_limits {
    size_t bytes, values;
} tm_json_limits;

// Reads to the end of the stream, or to just past the limit. `*text` needs freeing whatever the
// status.
tunemul_status tm_json_read_text(FILE *file, tm_json_limits limits, char **text, size_t *bytes);

// `flags` are Jansson's. `*document` is NULL on failure.
tunemul_status tm_json_parse(const char *text, size_t bytes, tm_json_limits limits, size_t flags,
                             json_t **document);

// The text ends with a newline and a zero byte, and is released with free().
tunemul_status tm_json_write_text(const json_t *document, size_t flags, char **text);
