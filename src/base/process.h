// This process, its environment and its terminal.
#pragma once

#include "base/text.h"

#if defined(_WIN32)
#define TM_PROGRAM_SUFFIX ".exe"
#define TM_PATH_LIST_SEPARATOR ";"
#else
#define TM_PROGRAM_SUFFIX ""
#define TM_PATH_LIST_SEPARATOR ":"
#endif

// For main. Returns its arguments in UTF-8, and makes the console take UTF-8.
char **tm_program_start(int *count, char **arguments);

// This program's file, past any links. False, with errno set, on failure.
bool tm_program_path(char path[TM_PATH_BYTES]);

int64_t tm_process_id(void);

// NULL if it is not set.
const char *tm_variable(const char *name);

// `given` if not NULL, else the variable if it is set and not empty, else NULL.
static inline const char *tm_setting(const char *given, const char *variable) {
    if (given) return given;
    const char *value = tm_variable(variable);
    return value && *value ? value : NULL;
}

// A NULL value removes it.
bool tm_set_variable(const char *name, const char *value);

// The folder for the user's cached files. False if there is none, or if its path is too long.
bool tm_user_cache_folder(char folder[TM_PATH_BYTES]);

// Calls `handler` at each Ctrl-C, as a signal handler or on a thread of its own.
void tm_catch_interrupts(void (*handler)(int number));

// The width of the terminal on standard error: 0 if that is no terminal, and -1 if it is unknown.
int tm_terminal_columns(void);

// Whether standard error goes to the null device.
bool tm_errors_are_discarded(void);

// Whether a file is one that the system would run.
bool tm_is_program(const char *path);

// The machine's name, or "", and the name, release and processor family of its system.
typedef struct tm_system_names {
    char machine[256], system[256];
} tm_system_names;

tm_system_names tm_name_system(void);
