// Compiled programs on disk. Whatever goes wrong here only costs a compile.
#pragma once

#include "base/status.h"

uint64_t tm_cache_key(const char *const *texts, size_t count);

bool tm_cache_has_folder(void);

// Released with free(). NULL if there is no such entry, or it is damaged.
unsigned char *tm_cache_read(uint64_t key, size_t *bytes);
void tm_cache_write(uint64_t key, const unsigned char *data, size_t bytes);
