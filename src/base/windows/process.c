#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/libraries.h"
#include "base/threads.h"
#include "base/windows/wide.h"

// The C runtime's own splitting of the command line, which no header declares.
int __wgetmainargs(int *count, wchar_t ***arguments, wchar_t ***environment, // NOLINT: its name
                   int expands_wildcards, int *start_up);

static UINT shells_code_page;

static void restore_console(void) { SetConsoleOutputCP(shells_code_page); }

char **tm_program_start(int *count, char **arguments) {
    shells_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
    for (int descriptor = 0; descriptor < 3; descriptor++) _setmode(descriptor, _O_BINARY);
    setvbuf(stderr, NULL, _IONBF, 0);
    wchar_t **wide, **environment;
    int wide_count;
    if (__wgetmainargs(&wide_count, &wide, &environment, 0, &(int){0}) != 0) return arguments;
    char **narrow = calloc((size_t)wide_count + 1, sizeof *narrow);
    for (int i = 0; narrow && i < wide_count; i++)
        if (!(narrow[i] = tm_narrow(wide[i]))) return arguments; // NOLINT: they last to the end
    if (narrow) *count = wide_count;
    return narrow ? narrow : arguments;
}

bool tm_program_path(char path[TM_PATH_BYTES]) {
    char loaded[TM_PATH_BYTES];
    return tm_library_path(NULL, loaded) && tm_real_path(loaded, path);
}

int64_t tm_process_id(void) { return GetCurrentProcessId(); }

// Takes the text, and gives an equal one that lasts. Each is kept once.
static const char *keep(char *text) {
    static tm_lock lock = TM_UNLOCKED;
    static struct kept {
        struct kept *next;
        char *text;
    } * all;
    tm_lock_take(&lock);
    struct kept *kept = all;
    while (kept && strcmp(kept->text, text) != 0) kept = kept->next;
    if (!kept && (kept = malloc(sizeof *kept))) {
        *kept = (struct kept){all, text};
        all = kept;
    } else {
        free(text);
    }
    tm_lock_release(&lock);
    return kept ? kept->text : NULL;
}

// Not from the C runtime, which has a copy of its own that a host's changes do not reach.
const char *tm_variable(const char *name) {
    const tm_wide_path wide_name = tm_widen_path(name);
    const DWORD room = GetEnvironmentVariableW(wide_name.text, NULL, 0);
    wchar_t *wide = room ? calloc(room, sizeof *wide) : NULL;
    if (!wide) return NULL;
    GetEnvironmentVariableW(wide_name.text, wide, room);
    char *value = tm_narrow(wide);
    free(wide);
    return value ? keep(value) : NULL;
}

bool tm_set_variable(const char *name, const char *value) {
    wchar_t *wide = value ? tm_widen(value) : NULL;
    const bool is_set = (wide || !value) && SetEnvironmentVariableW(tm_widen_path(name).text, wide);
    free(wide);
    return is_set;
}

static void (*interrupt_handler)(int);

static BOOL on_console_event(DWORD event) {
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) return false;
    interrupt_handler(SIGINT);
    return true;
}

void tm_catch_interrupts(void (*handler)(int number)) {
    interrupt_handler = handler;
    SetConsoleCtrlHandler(on_console_event, true);
}

int tm_terminal_columns(void) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen)) return 0;
    return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool tm_errors_are_discarded(void) {
    return GetFileType(GetStdHandle(STD_ERROR_HANDLE)) == FILE_TYPE_CHAR && !tm_terminal_columns();
}

bool tm_is_program(const char *path) {
    tm_file_facts facts;
    return tm_file_describe(path, &facts) && facts.is_regular;
}

tm_system_names tm_name_system(void) {
    tm_system_names names = {0};
    const char *machine = tm_variable("COMPUTERNAME");
    if (machine) snprintf(names.machine, sizeof names.machine, "%s", machine);
    // GetVersionEx would give the release that a program's manifest names.
    OSVERSIONINFOW release = {.dwOSVersionInfoSize = sizeof release};
    LONG (*ask)(OSVERSIONINFOW *);
    *(void **)&ask = tm_library_find(GetModuleHandleW(L"ntdll"), "RtlGetVersion");
    if (ask) ask(&release);
    snprintf(names.system, sizeof names.system, "Windows %lu.%lu.%lu x86_64",
             release.dwMajorVersion, release.dwMinorVersion, release.dwBuildNumber);
    return names;
}

bool tm_user_cache_folder(char folder[TM_PATH_BYTES]) {
    const char *local = tm_setting(NULL, "LOCALAPPDATA");
    errno = local ? ENAMETOOLONG : ENOENT;
    return local && snprintf(folder, TM_PATH_BYTES, "%s", local) < TM_PATH_BYTES;
}
