// Windows preloads nothing. Its builds of llama.cpp load their backends, and one more on request.
#include <errno.h>
#include <stdlib.h>

#include "base/paths.h"
#include "base/process.h"
#include "base/windows/wide.h"
#include "cli/hosts/loader.h"
#include "cli/hosts/own_files.h"

// ggml reads the variable in the system's code page, where a short name is safe.
static void shorten(char path[TM_PATH_BYTES]) {
    tm_wide_path wide;
    const DWORD length = GetShortPathNameW(tm_widen_path(path).text, wide.text, TM_PATH_BYTES);
    if (length > 0 && length < TM_PATH_BYTES) tm_narrow_path(wide.text, path);
}

tunemul_status cli_preload(void) {
    char path[TM_PATH_BYTES];
    TM_TRY(cli_find_own_library(CLI_PLUGIN, path));
    shorten(path);
    return tm_set_variable("GGML_BACKEND_PATH", path) ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

static void leave_to_the_command(int number) { (void)number; }

// No process can be replaced here, so this one waits. The job ends the command if we are killed.
void cli_become(char **command) {
    char path[TM_PATH_BYTES], beside[TM_PATH_BYTES];
    // As cmd.exe does, it looks in the current folder first.
    if (!(tm_join_path(beside, ".", command[0]) && tm_find_program(beside, path)) &&
        !tm_find_program(command[0], path)) {
        errno = ENOENT;
        return;
    }
    HANDLE process, job = CreateJobObjectW(NULL, NULL);
    tm_catch_interrupts(leave_to_the_command);
    if (!tm_create_process(path, (const char *const *)command, NULL, NULL, &process)) return;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, process);
    DWORD status = 1;
    WaitForSingleObject(process, INFINITE);
    GetExitCodeProcess(process, &status);
    exit((int)status);
}
