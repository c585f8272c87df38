#include "tune/store_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/folders.h"
#include "base/json.h"
#include "base/process.h"
#include "base/replace.h"

enum { SUFFIX_BYTES = 8 };

static const tm_json_limits limits = {.bytes = 64 << 20, .values = 1 << 21};

static tunemul_status io_failure(const char *action, const char *path) {
    return TM_FAIL(TUNEMUL_IO, "cannot %s the store %s: %s", action, path, strerror(errno));
}

tunemul_status tm_store_locate(const char *given, char path[TM_PATH_BYTES]) {
    const char *named = tm_setting(given, "TUNEMUL_STORE");
    const bool fits = named ? snprintf(path, TM_PATH_BYTES, "%s", named) < TM_PATH_BYTES
                            : tm_cache_path("store.json", path);
    return fits ? TUNEMUL_OK : TM_FAIL(TUNEMUL_INVALID, "the store's path is too long");
}

tunemul_status tm_store_read(const char *path, json_t **document) {
    *document = NULL;
    tm_file_facts facts;
    if (!tm_file_describe(path, &facts))
        return errno == ENOENT ? TUNEMUL_OK : io_failure("read", path);
    if (!facts.is_regular) return TM_FAIL(TUNEMUL_IO, "the store %s is not a regular file", path);
    if (facts.bytes == 0) return TUNEMUL_OK;
    FILE *file = tm_file_open(path, TM_FILE_READ);
    if (!file) return io_failure("read", path);
    char *text;
    size_t bytes;
    tunemul_status status = tm_json_read_text(file, limits, &text, &bytes);
    fclose(file);
    if (status == TUNEMUL_OK) status = tm_json_parse(text, bytes, limits, 0, document);
    free(text);
    if (status == TUNEMUL_OK) return status;
    return TM_FAIL(status, "the store %s %s: %s", path,
                   status == TUNEMUL_DAMAGED ? "is damaged" : "cannot be read",
                   tunemul_last_error());
}

tunemul_status tm_store_lock_take(const char *path, tm_store_lock *lock) {
    tm_resolve_path(path, lock->path);
    const int folder_error = tm_make_folders(lock->path);
    char lock_path[TM_PATH_BYTES + SUFFIX_BYTES];
    snprintf(lock_path, sizeof lock_path, "%s.lock", lock->path);
    lock->descriptor = tm_file_lock(lock_path);
    if (lock->descriptor < 0 && errno == ENOENT && folder_error != 0) errno = folder_error;
    return lock->descriptor < 0 ? io_failure("write", path) : TUNEMUL_OK;
}

void tm_store_lock_release(tm_store_lock *lock) { tm_file_unlock(lock->descriptor); }

// Writing a store that passes a limit would lose all that it holds.
static tunemul_status check_readable(const char *path, const char *text) {
    json_t *document;
    const tunemul_status status = tm_json_parse(text, strlen(text), limits, 0, &document);
    json_decref(document);
    if (status != TUNEMUL_DAMAGED) return status;
    return TM_FAIL(TUNEMUL_IO,
                   "cannot add to the store %s, which would no longer open: %s; use another store, "
                   "or remove entries from it",
                   path, tunemul_last_error());
}

tunemul_status tm_store_replace(const tm_store_lock *lock, const json_t *document) {
    // One name will do under the lock, and a killed tuner then leaves no pile of them.
    char draft[TM_PATH_BYTES + SUFFIX_BYTES], *text;
    snprintf(draft, sizeof draft, "%s.new", lock->path);
    tm_file_remove(draft);
    TM_TRY(tm_json_write_text(document, JSON_INDENT(1) | JSON_REAL_PRECISION(15), &text));
    tunemul_status status = check_readable(lock->path, text);
    if (status == TUNEMUL_OK && !tm_replace_file(lock->path, draft, text, strlen(text)))
        status = io_failure("write", lock->path);
    free(text);
    return status;
}
