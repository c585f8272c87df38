// An entry is the data and then its hash, since drivers crash on damaged binaries.
#include "devices/opencl/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/folders.h"
#include "base/process.h"

enum { LARGEST_ENTRY = 256 << 20 };

// FNV-1a, started from `hash`.
static uint64_t add_to_hash(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3U;
    return hash;
}

uint64_t tm_cache_key(const char *const *texts, size_t count) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < count; i++) hash = add_to_hash(hash, texts[i], strlen(texts[i]) + 1);
    return hash;
}

static bool locate(uint64_t key, const char *suffix, char path[TM_PATH_BYTES]) {
    char name[TM_NAME_BYTES];
    snprintf(name, sizeof name, "opencl/%016" PRIx64 "%s", key, suffix);
    return tm_cache_path(name, path) && path[0] != '\0';
}

bool tm_cache_has_folder(void) {
    char path[TM_PATH_BYTES];
    return locate(0, "", path);
}

unsigned char *tm_cache_read(uint64_t key, size_t *bytes) {
    char path[TM_PATH_BYTES];
    tm_file_facts facts;
    uint64_t hash;
    if (!locate(key, "", path) || !tm_file_describe(path, &facts) || !facts.is_regular ||
        facts.bytes <= (int64_t)sizeof hash || facts.bytes > LARGEST_ENTRY)
        return NULL;
    FILE *file = tm_file_open(path, TM_FILE_READ);
    if (!file) return NULL;
    *bytes = (size_t)facts.bytes - sizeof hash;
    unsigned char *data = malloc(*bytes);
    const bool whole = data && fread(data, *bytes, 1, file) == 1 &&
                       fread(&hash, sizeof hash, 1, file) == 1 &&
                       hash == add_to_hash(key, data, *bytes);
    fclose(file);
    if (whole) return data;
    free(data);
    return NULL;
}

void tm_cache_write(uint64_t key, const unsigned char *data, size_t bytes) {
    char path[TM_PATH_BYTES], draft[TM_PATH_BYTES], suffix[32];
    snprintf(suffix, sizeof suffix, ".%" PRId64, tm_process_id());
    if (!locate(key, "", path) || !locate(key, suffix, draft)) return;
    tm_make_folders(path);
    FILE *file = tm_file_open(draft, TM_FILE_CREATE);
    if (!file) return;
    const uint64_t hash = add_to_hash(key, data, bytes);
    bool written = fwrite(data, bytes, 1, file) == 1 && fwrite(&hash, sizeof hash, 1, file) == 1;
    written &= fclose(file) == 0;
    if (!written || !tm_file_rename(draft, path)) tm_file_remove(draft);
}
