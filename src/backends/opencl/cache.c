// An entry is the data and then its hash, since drivers crash on damaged binaries.
#include "backends/opencl/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"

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
    struct stat about;
    uint64_t hash;
    if (!locate(key, "", path) || stat(path, &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size <= (off_t)sizeof hash || about.st_size > LARGEST_ENTRY)
        return NULL;
    FILE *file = fopen(path, "rbe");
    if (!file) return NULL;
    *bytes = (size_t)about.st_size - sizeof hash;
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
    char path[TM_PATH_BYTES], draft[TM_PATH_BYTES];
    if (!locate(key, "", path) || !locate(key, ".XXXXXX", draft)) return;
    tm_make_folders(path);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return;
    const uint64_t hash = add_to_hash(key, data, bytes);
    bool written = write(file, data, bytes) == (ssize_t)bytes &&
                   write(file, &hash, sizeof hash) == (ssize_t)sizeof hash;
    written &= close(file) == 0;
    if (!written || rename(draft, path) != 0) unlink(draft);
}
