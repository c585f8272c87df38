#include "machine/waiting.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Counting from 0, among the words of the file's first line.
static double read_number(const char *path, int word) {
    FILE *file = fopen(path, "re");
    char line[256];
    const char *at = file ? fgets(line, sizeof line, file) : NULL;
    if (file) fclose(file);
    for (; at && word > 0; word--) at = strchr(at + strspn(at, " "), ' ');
    return at ? strtod(at, NULL) : 0;
}

double tm_seconds_waited(int team) {
    enum { QUEUED_NANOSECONDS = 1, STOLEN_TICKS = 8 };
    glob_t threads = {0};
    double queued = 0;
    glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        queued += 1e-9 * read_number(threads.gl_pathv[i], QUEUED_NANOSECONDS);
    globfree(&threads);
    const double stolen = read_number("/proc/stat", STOLEN_TICKS) / (double)sysconf(_SC_CLK_TCK);
    const double processors = (double)sysconf(_SC_NPROCESSORS_ONLN);
    // Large teams gather many short waits that do no harm, so the total is for two of its threads.
    return (queued + stolen * (team < processors ? team / processors : 1)) *
           (team > 2 ? 2.0 / team : 1);
}
