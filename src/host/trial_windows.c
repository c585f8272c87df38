// Windows cannot fork, so its rundll32 loads this library and the host's CPU library anew.
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/windows/wide.h"
#include "host/host.h"
#include "host/policy.h"
#include "host/trial.h"
#include "host/trial_graph.h"

#define BASE_VARIABLE "TUNEMUL_TRIAL_BASE"
#define CPU_VARIABLE "TUNEMUL_TRIAL_CPU"

enum { MOST_SECONDS = 30 }; // a virus scanner may read each library first

static const char passed[] = "passed";

static tunemul_status try_named_libraries(void) {
    const char *base = tm_variable(BASE_VARIABLE), *cpu = tm_variable(CPU_VARIABLE);
    void *library = base && cpu && tm_library_open(base) ? tm_library_open(cpu) : NULL;
    if (!library) return TUNEMUL_IO;
    gg_registry *(*registry)(void);
    TM_TRY(host_bind(library));
    TM_TRY(tm_ggml_find(library, "ggml_backend_cpu_reg", &registry));
    TM_TRY(host_bind_cpu(registry()));
    TM_TRY(policy_open());
    return trial_check_results();
}

// rundll32 calls this. It passes four arguments, which may be ignored.
TM_EXPORT void ggml_tunemul_trial(void);

void ggml_tunemul_trial(void) {
    const char *verdict = try_named_libraries() == TUNEMUL_OK ? passed : tunemul_last_error();
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), verdict, (DWORD)strlen(verdict), &(DWORD){0}, NULL);
}

enum { SETTING_BYTES = TM_PATH_BYTES + 32 };

static bool name_library(const char *variable, const void *code, char setting[SETTING_BYTES]) {
    return tm_library_path(code, setting + sprintf(setting, "%s=", variable));
}

tunemul_status trial_run(void) {
    const tm_ggml *ggml = &host.api.ggml;
    const void *cpu_code =
        ggml->backend_reg_get_proc_address(host.cpu_registry, "ggml_backend_set_n_threads");
    const char *system = tm_variable("SystemRoot");
    char runner[TM_PATH_BYTES], own[TM_PATH_BYTES], base[SETTING_BYTES], cpu[SETTING_BYTES];
    if (!system || !tm_join_path(runner, system, "System32\\rundll32.exe") ||
        !tm_library_path(passed, own) || !name_library(CPU_VARIABLE, cpu_code, cpu) ||
        !name_library(BASE_VARIABLE, __extension__(void *) ggml->init, base))
        return TM_FAIL(TUNEMUL_FAILED, "no process could be started for a trial");
    for (char *slash = own; (slash = strchr(slash, '/'));) *slash = '\\';
    const tm_child child = {.arguments =
                                (const char *const[]){runner, own, "ggml_tunemul_trial", NULL},
                            .variables = (const char *const[]){base, cpu, NULL},
                            .most_seconds = MOST_SECONDS};
    tm_child_result result;
    tunemul_status status = tm_child_run(&child, &result);
    if (status == TUNEMUL_OK && strcmp(result.output, passed) != 0)
        status = result.output[0] ? TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", result.output)
                                  : TM_FAIL(TUNEMUL_UNSUPPORTED, "a trial of it %s",
                                            result.timed_out ? "hung" : "crashed");
    tm_child_result_free(&result);
    return status;
}
