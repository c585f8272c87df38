#include "base/process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"

char **tm_program_start(int *count, char **arguments) { // NOLINT: Windows sets the count
    (void)count;
    return arguments;
}

bool tm_program_path(char path[TM_PATH_BYTES]) { return tm_real_path("/proc/self/exe", path); }

int64_t tm_process_id(void) { return getpid(); }

const char *tm_variable(const char *name) { return getenv(name); }
bool tm_set_variable(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

void tm_catch_interrupts(void (*handler)(int number)) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

int tm_terminal_columns(void) {
    struct winsize size;
    if (!isatty(STDERR_FILENO)) return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : -1;
}

bool tm_errors_are_discarded(void) { return tm_is_same_file("/dev/fd/2", "/dev/null"); }

bool tm_is_program(const char *path) {
    tm_file_facts facts;
    return tm_file_describe(path, &facts) && facts.is_regular && access(path, X_OK) == 0;
}

tm_system_names tm_name_system(void) {
    struct utsname system = {0};
    uname(&system);
    tm_system_names names;
    snprintf(names.machine, sizeof names.machine, "%s", system.nodename);
    snprintf(names.system, sizeof names.system, "%.64s %.64s %.64s", system.sysname, system.release,
             system.machine);
    return names;
}

bool tm_user_cache_folder(char folder[TM_PATH_BYTES]) {
    const char *cache = tm_setting(NULL, "XDG_CACHE_HOME"), *home = tm_setting(NULL, "HOME");
    const bool has_own = cache && *cache == '/'; // the specification says to ignore a relative one
    errno = has_own || home ? ENAMETOOLONG : ENOENT;
    return (has_own || home) && snprintf(folder, TM_PATH_BYTES, "%s%s", has_own ? cache : home,
                                         has_own ? "" : "/.cache") < TM_PATH_BYTES;
}
