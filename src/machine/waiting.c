#include "machine/waiting.h"

#if defined(__linux__)
#include <glob.h>
#include <unistd.h>

#include "machine/kernel_files.h"

double tm_seconds_waited(int team) {
    enum { QUEUED_NANOSECONDS = 1, STOLEN_TICKS = 8 };
    glob_t threads = {0};
    double queued = 0;
    glob("/proc/self/task/*", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        queued += 1e-9 * tm_read_word(threads.gl_pathv[i], "schedstat", QUEUED_NANOSECONDS);
    globfree(&threads);
    const double stolen =
        tm_read_word("/proc", "stat", STOLEN_TICKS) / (double)sysconf(_SC_CLK_TCK);
    const double processors = (double)sysconf(_SC_NPROCESSORS_ONLN);
    // Large teams gather many short waits that do no harm, so the total is for two of its threads.
    return (queued + stolen * (team < processors ? team / processors : 1)) *
           (team > 2 ? 2.0 / team : 1);
}
#else
double tm_seconds_waited(int team) {
    (void)team;
    return 0;
}
#endif
