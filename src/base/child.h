// Running another program to its end, and keeping what it prints.
#pragma once

#include "base/status.h"

typedef struct tm_child {
    // Ends with NULL. The first is the program: a path, or a name to look for on PATH.
    const char *const *arguments;
    // Changes to our environment, or NULL. "NAME=value" sets, "NAME" removes, and NULL ends.
    const char *const *variables;
    double most_seconds; // 0 for no limit
    // If not NULL, it is asked about ten times a second. False kills the child.
    bool (*goes_on)(void *user);
    void *user;
} tm_child;

typedef struct tm_child_result {
    char *output, *errors; // the first 64 MiB of standard output and of standard error
    int exit_status;       // 128 and the number of a fatal signal; negative for a crash on Windows
    bool timed_out;        // and so was killed
    int64_t peak_bytes;    // of resident memory; on Linux, never less than ours was at its start
    double seconds;
} tm_child_result;

// The child reads nothing. TUNEMUL_OK means that it ran, however it ended, and then neither text is
// NULL. The status is TUNEMUL_INTERRUPTED if `goes_on` stopped it. Free the result in any case.
tunemul_status tm_child_run(const tm_child *child, tm_child_result *result);
void tm_child_result_free(tm_child_result *result);
