#include "cli/hosts/install_trial.h"

#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/paths.h"
#include "base/process.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "ggml/library.h"

#define FILE_VARIABLE "TUNEMUL_TRIAL_FILE"

// A GPU's backend may take long to start.
enum {
    MOST_SECONDS = 120,
    MOST_ARGUMENTS = 8,
    FIRST_LOADER_STATUS = 126,
    FIRST_CRASH_STATUS = 128
};

static bool goes_on(void *user) {
    (void)user;
    return !cli_interrupted();
}

static tunemul_status run(const char *const *arguments, const char *setting,
                          tm_child_result *result) {
    const char *const variables[] = {"TUNEMUL_LOG=warning",
                                     "TUNEMUL_TRIAL=1",
                                     "TUNEMUL_DISABLE",
                                     "GGML_BACKEND_PATH",
                                     "GGML_NO_BACKTRACE=1",
                                     setting,
                                     NULL};
    return tm_child_run(&(tm_child){arguments, variables, MOST_SECONDS, goes_on, NULL}, result);
}

static const char *last_line(const char *text) {
    const char *start = text + strlen(text);
    while (start > text && strchr("\r\n", start[-1])) start--;
    while (start > text && start[-1] != '\n') start--;
    return start;
}

static tunemul_status judge(const char *who, const tm_child_result *result, int usual_status) {
    static const char declined[] = "tunemul: inactive: ";
    const char *cause = strstr(result->errors, declined);
    if (cause) {
        cause += strlen(declined);
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%.*s", (int)strcspn(cause, "\r\n"), cause);
    }
    if (result->timed_out) return TM_FAIL(TUNEMUL_FAILED, "%s hung", who);
    const bool has_ended_well =
        result->exit_status == usual_status && (unsigned)usual_status < FIRST_CRASH_STATUS;
    if (has_ended_well && strstr(result->errors, "tunemul: active")) return TUNEMUL_OK;
    const char *line = last_line(result->errors);
    return TM_FAIL(TUNEMUL_FAILED, "%s %s, and ended with status %d%s%.*s", who,
                   has_ended_well ? "did not load the file" : "failed", result->exit_status,
                   line[0] ? ": " : "", (int)strcspn(line, "\r\n"), line);
}

static tunemul_status run_and_judge(const char *who, const char *const *arguments,
                                    const char *setting, int usual_status) {
    tm_child_result result;
    tunemul_status status = run(arguments, setting, &result);
    if (status == TUNEMUL_OK) status = judge(who, &result, usual_status);
    tm_child_result_free(&result);
    return status;
}

tunemul_status cli_try_file(const char *path) {
    char self[TM_PATH_BYTES], setting[TM_PATH_BYTES + sizeof FILE_VARIABLE];
    if (!tm_program_path(self)) return TM_FAIL(TUNEMUL_IO, "cannot find this program's file");
    snprintf(setting, sizeof setting, FILE_VARIABLE "=%s", path);
    return run_and_judge("a trial of its libraries", (const char *const[]){self, "install", NULL},
                         setting, CLI_DONE);
}

// As ggml would. The plug-in says how its trial went.
static tunemul_status load(const char *path) {
    void *library = tm_library_open(path), *(*start)(void);
    if (!library) return TUNEMUL_IO;
    TM_TRY(tm_ggml_find(library, "ggml_backend_init", &start));
    start();
    return TUNEMUL_OK;
}

bool cli_is_trial_child(int *status) {
    const char *path = tm_setting(NULL, FILE_VARIABLE);
    if (path) *status = cli_finish(load(path));
    return path != NULL;
}

tunemul_status cli_try_program(const cli_host *host, bool *starts) {
    const char *arguments[MOST_ARGUMENTS] = {host->program};
    for (size_t i = 0; host->brief_arguments[i]; i++) arguments[i + 1] = host->brief_arguments[i];
    tm_child_result stock;
    const tunemul_status status = run(arguments, "TUNEMUL_DISABLE=1", &stock);
    tm_child_result_free(&stock);
    TM_TRY(status);
    *starts = !stock.timed_out && (unsigned)stock.exit_status < FIRST_LOADER_STATUS;
    if (!*starts)
        return TM_FAIL(TUNEMUL_FAILED,
                       "%s does not start even without tunemul, and ended with status %d",
                       tm_base_name(host->program), stock.exit_status);
    return run_and_judge(tm_base_name(host->program), arguments, NULL, stock.exit_status);
}
