#include "machine/waiting.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

// Each file holds the nanoseconds that a thread ran, then those that it waited.
double tm_seconds_waited(void) {
    glob_t threads = {0};
    double nanoseconds = 0;
    glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        char line[128], *waited;
        if (file && fgets(line, sizeof line, file) && strtod(line, &waited) >= 0)
            nanoseconds += strtod(waited, NULL);
        if (file) fclose(file);
    }
    globfree(&threads);
    return 1e-9 * nanoseconds;
}
