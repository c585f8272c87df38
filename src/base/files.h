// Files and folders. Paths are UTF-8 on every system, and those that come back have forward
// slashes. A call that returns false or NULL has set errno.
#pragma once

#include <stdio.h>

#include "base/text.h"

typedef enum tm_file_mode {
    TM_FILE_READ,
    TM_FILE_WRITE, // empties a file that exists
    TM_FILE_CREATE // fails if it exists
} tm_file_mode;

// The stream is binary, and no child process inherits it. fclose ends it.
FILE *tm_file_open(const char *path, tm_file_mode mode);
bool tm_file_skip(FILE *file, int64_t bytes);

// Returns when what was written is on the disk.
bool tm_file_commit(FILE *file);

// Gives the file the permissions of another, if that exists.
void tm_file_copy_permissions(FILE *file, const char *other);

typedef struct tm_file_facts {
    bool is_regular, is_folder;
    int64_t bytes;
} tm_file_facts;

// These four follow links.
bool tm_file_describe(const char *path, tm_file_facts *facts);
bool tm_file_exists(const char *path);
bool tm_file_is_writable(const char *path);
bool tm_is_same_file(const char *path, const char *other);

// The absolute path, past any links, of a file that exists.
bool tm_real_path(const char *path, char real[TM_PATH_BYTES]);

// Replaces any file that has the new name, in one step.
bool tm_file_rename(const char *path, const char *new_path);

// A file, a link or an empty folder.
bool tm_file_remove(const char *path);
bool tm_folder_make(const char *path);

// Visits the name of each entry but "." and "..", in no order.
bool tm_folder_visit(const char *folder, void (*visit)(const char *name, void *user), void *user);

// Creates the file if need be, and waits for any other holder. Returns -1 on failure.
int tm_file_lock(const char *path);
void tm_file_unlock(int lock);

typedef struct tm_mapping {
    const void *data;
    size_t bytes;
} tm_mapping;

// All of a regular file that is not empty, for reading.
bool tm_file_map(const char *path, tm_mapping *mapping);
void tm_file_unmap(tm_mapping mapping);
