#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/running_child.h"
#include "base/size.h"
#include "base/windows/wide.h"

#include <psapi.h> // after windows.h

enum { PIPE_BYTES = 1 << 18, WAIT_MILLISECONDS = 20, KILLED = 137 };

// As the C runtime splits it again: backslashes are special only before a quote.
static char *add_word(char *end, const char *word) {
    const bool is_quoted = !word[0] || strpbrk(word, " \t\n\"");
    if (is_quoted) *end++ = '"';
    for (size_t backslashes = 0;; word++) {
        if (*word == '"' || (!*word && is_quoted)) {
            backslashes += *word == '"';
            end = (char *)memset(end, '\\', backslashes) + backslashes;
        }
        if (!*word) break;
        backslashes = *word == '\\' ? backslashes + 1 : 0;
        *end++ = *word;
    }
    if (is_quoted) *end++ = '"';
    return end;
}

static wchar_t *command_line(const char *const *arguments) {
    size_t bytes = 1;
    for (const char *const *word = arguments; *word; word++) bytes += 2 * strlen(*word) + 3;
    char *line = calloc(bytes, 1), *end = line;
    for (const char *const *word = arguments; line && *word; word++) {
        if (word > arguments) *end++ = ' ';
        end = add_word(end, *word);
    }
    wchar_t *wide = line ? tm_widen(line) : NULL;
    free(line);
    return wide;
}

bool tm_create_process(const char *path, const char *const *arguments, wchar_t *environment,
                       const HANDLE handles[3], HANDLE *process) {
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = handles ? handles[0] : GetStdHandle(STD_INPUT_HANDLE),
                          .hStdOutput = handles ? handles[1] : GetStdHandle(STD_OUTPUT_HANDLE),
                          .hStdError = handles ? handles[2] : GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION started;
    wchar_t *line = command_line(arguments);
    const bool has_started =
        line && tm_succeeded(CreateProcessW(tm_widen_path(path).text, line, NULL, NULL, true,
                                            CREATE_UNICODE_ENVIRONMENT, environment, NULL, &start,
                                            &started));
    free(line);
    if (!has_started) return false;
    CloseHandle(started.hThread);
    *process = started.hProcess;
    return true;
}

static bool is_kept(const char *const *changes, const wchar_t *variable) {
    char *narrow = tm_narrow(variable);
    const bool kept = !narrow || !tm_changes_name(changes, narrow, tm_strncasecmp);
    free(narrow);
    return kept;
}

// Each variable ends with a zero, and so does the block.
static wchar_t *changed_environment(const char *const *changes) {
    wchar_t *ours = GetEnvironmentStringsW();
    size_t room = 0;
    while (ours[room]) room += wcslen(ours + room) + 1;
    for (const char *const *change = changes; change && *change; change++)
        room += strlen(*change) + 1;
    wchar_t *all = calloc(room + 2, sizeof *all), *end = all;
    for (const wchar_t *variable = ours; all && *variable; variable += wcslen(variable) + 1)
        if (is_kept(changes, variable)) end += wcslen(wcscpy(end, variable)) + 1;
    for (; all && changes && *changes; changes++)
        if (strchr(*changes, '=') && !tm_changes_name(changes + 1, *changes, tm_strncasecmp))
            end += MultiByteToWideChar(CP_UTF8, 0, *changes, -1, end, (int)strlen(*changes) + 1);
    FreeEnvironmentStringsW(ours);
    return all;
}

static HANDLE handle_of(intptr_t number) { return (HANDLE)number; } // NOLINT: it was one

tunemul_status tm_child_start(const char *path, const tm_child *child, tm_running_child *running) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, true};
    HANDLE theirs[3] = {CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                    &inherited, OPEN_EXISTING, 0, NULL)};
    HANDLE process = NULL;
    *running = (tm_running_child){-1, {-1, -1}};
    wchar_t *environment = changed_environment(child->variables);
    bool is_ready = environment != NULL;
    for (int i = 0; i < 2 && is_ready; i++) {
        HANDLE ours;
        is_ready = tm_succeeded(CreatePipe(&ours, &theirs[1 + i], &inherited, PIPE_BYTES));
        if (!is_ready) break;
        SetHandleInformation(ours, HANDLE_FLAG_INHERIT, 0);
        running->pipes[i] = (intptr_t)ours;
    }
    // The child inherits this, and so opens no dialog if it crashes or lacks a library.
    const UINT mode = SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    is_ready = is_ready && tm_create_process(path, child->arguments, environment, theirs, &process);
    const int error = errno;
    SetErrorMode(mode);
    free(environment);
    for (int i = 0; i < 3; i++)
        if (theirs[i]) CloseHandle(theirs[i]);
    if (is_ready) {
        running->process = (intptr_t)process;
        return TUNEMUL_OK;
    }
    tm_child_close(running);
    return TM_FAIL(TUNEMUL_IO, "cannot run '%s': %s", path, strerror(error));
}

// Such pipes cannot be waited for.
void tm_child_await(const tm_running_child *running) {
    WaitForSingleObject(handle_of(running->process), WAIT_MILLISECONDS);
}

size_t tm_child_read(tm_running_child *running, int pipe, char *bytes, size_t room) {
    HANDLE file = handle_of(running->pipes[pipe]);
    DWORD count = 0;
    const bool has_read = PeekNamedPipe(file, NULL, 0, NULL, &count, NULL) && count > 0 &&
                          ReadFile(file, bytes, (DWORD)room, &count, NULL);
    return has_read ? count : 0;
}

void tm_child_kill(const tm_running_child *running) {
    TerminateProcess(handle_of(running->process), KILLED);
}

bool tm_child_has_ended(const tm_running_child *running, tm_child_result *result) {
    HANDLE process = handle_of(running->process);
    const bool has_ended = WaitForSingleObject(process, 0) != WAIT_TIMEOUT;
    // At every call, since Wine forgets it as the process ends.
    PROCESS_MEMORY_COUNTERS memory = {0};
    GetProcessMemoryInfo(process, &memory, sizeof memory);
    result->peak_bytes = tm_max(result->peak_bytes, (int64_t)memory.PeakWorkingSetSize);
    DWORD status;
    if (has_ended && GetExitCodeProcess(process, &status)) result->exit_status = (int)status;
    return has_ended;
}

void tm_child_close(tm_running_child *running) {
    const intptr_t handles[] = {running->process, running->pipes[0], running->pipes[1]};
    for (size_t i = 0; i < TM_COUNT(handles); i++)
        if (handles[i] != -1) CloseHandle(handle_of(handles[i]));
}
