// The store on disk: where it is, and reading and replacing it safely.
#pragma once

#include <jansson.h>

#include "base/text.h"

// `given`, else $TUNEMUL_STORE, else a file in the user's cache; "" if there is no such folder.
tunemul_status tm_store_locate(const char *given, char path[TM_PATH_BYTES]);

// `*document` is NULL for a file that is missing or empty.
tunemul_status tm_store_read(const char *path, json_t **document);

// Held from reading the file to replacing it, so that tuners at the same time lose nothing.
typedef struct tm_store_lock {
    char path[TM_PATH_BYTES]; // past any symbolic link
    int descriptor;
} tm_store_lock;

// Creates the file's folders, and waits for any other holder.
tunemul_status tm_store_lock_take(const char *path, tm_store_lock *lock);
void tm_store_lock_release(tm_store_lock *lock);

// Readers see the old file or the new one, whenever the process or the power stops.
tunemul_status tm_store_replace(const tm_store_lock *lock, const json_t *document);
