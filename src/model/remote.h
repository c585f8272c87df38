// Models that are named by a URL. The library has no network code: a program supplies it.
#pragma once

#include "base/status.h"

// Messages name no URL.
typedef struct tm_remote {
    // Needs closing only after success.
    tunemul_status (*open)(const char *name, void **file, int64_t *size);
    // The bytes lie within the size.
    tunemul_status (*read)(void *file, int64_t position, void *data, int64_t bytes);
    void (*close)(void *file);
} tm_remote;

// Call it before any model is opened.
void tm_remote_set(const tm_remote *remote);

// Fails if none was set.
tunemul_status tm_remote_get(const tm_remote **remote);

// Whether it starts with https://, http:// or hf:.
bool tm_is_remote(const char *name);
