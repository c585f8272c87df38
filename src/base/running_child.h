// The part of child.c that differs between systems.
#pragma once

#include <string.h>

#include "base/child.h"

typedef struct tm_running_child {
    intptr_t process;
    intptr_t pipes[2]; // from its output and its errors; -1 once closed
} tm_running_child;

// Whether one of the changes is to this variable, which may have its value with it.
static inline bool tm_changes_name(const char *const *changes, const char *variable,
                                   int (*compare)(const char *, const char *, size_t)) {
    const size_t length = strcspn(variable, "=");
    for (; changes && *changes; changes++)
        if (strcspn(*changes, "=") == length && compare(*changes, variable, length) == 0)
            return true;
    return false;
}

// `path` is the program's file.
tunemul_status tm_child_start(const char *path, const tm_child *child, tm_running_child *running);

// Waits up to a tenth of a second for something to read, or for the end.
void tm_child_await(const tm_running_child *running);

// Does not wait, and so may return 0.
size_t tm_child_read(tm_running_child *running, int pipe, char *bytes, size_t room);

void tm_child_kill(const tm_running_child *running);

// Does not wait. Once it is true, the exit status and the memory are set, and it is asked no more.
bool tm_child_has_ended(const tm_running_child *running, tm_child_result *result);
void tm_child_close(tm_running_child *running);
