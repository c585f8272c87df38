#include "cli/llama/runner.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/openmp.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/unicode.h"
#include "cli/hosts/loader.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "cli/output/shell.h"
#include "measure/neighbours.h"

enum { MOST_WORDS = 64, START_UP_SECONDS = 120 };

static const char bench_name[] = "llama-bench", active_line[] = "tunemul: active: ";

bool llama_is_on_path(void) {
    char path[TM_PATH_BYTES];
    return tm_find_program(bench_name, path);
}

static tunemul_status find_bench(const char *given, char path[TM_PATH_BYTES]) {
    if (!given)
        return tm_find_program(bench_name, path)
                   ? TUNEMUL_OK
                   : TM_FAIL(TUNEMUL_IO, "there is no llama-bench on the PATH; name the folder of "
                                         "llama.cpp's programs with --llama DIR");
    char folder[TM_PATH_BYTES], candidate[TM_PATH_BYTES];
    snprintf(folder, sizeof folder, "%s", given);
    tm_file_facts facts;
    if (tm_file_describe(folder, &facts) && facts.is_regular) tm_cut_base_name(folder);
    static const char *const places[] = {bench_name, "bin/llama-bench", "build/bin/llama-bench"};
    for (size_t i = 0; i < TM_COUNT(places); i++)
        if (tm_join_path(candidate, folder, places[i]) && tm_find_program(candidate, path))
            return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO,
                   "there is no llama-bench in '%s'; name the folder of llama.cpp's programs",
                   given);
}

static tunemul_status find_model(const char *given, char path[TM_PATH_BYTES]) {
    if (!given) return TM_FAIL(TUNEMUL_INVALID, "name a MODEL for llama.cpp to run");
    snprintf(path, TM_PATH_BYTES, "%s", given);
    // llama.cpp takes only the first shard of a split model.
    if (tm_matches("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].gguf", path)) {
        char *number = path + strlen(path) - strlen("00001-of-00001.gguf");
        memset(number, '0', 4);
        number[4] = '1';
    }
    char magic[5] = "";
    FILE *file = tm_file_open(path, TM_FILE_READ);
    const bool is_gguf = file && fgets(magic, sizeof magic, file) && strcmp(magic, "GGUF") == 0;
    if (file) fclose(file);
    if (!is_gguf)
        return TM_FAIL(TUNEMUL_INVALID, "llama.cpp needs MODEL to be a GGUF file on this machine");
    if (!strchr(path, ',')) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "llama-bench would take the comma in '%s' for a list of models; name the file "
                   "by a path or a link that has none",
                   path);
}

// Sets `line` to the rest of the last line that has the text.
static bool find_line(const char *lines, const char *text, char *line, size_t size) {
    const char *last = NULL;
    for (const char *at = lines; (at = strstr(at, text)); at++) last = at + strlen(text);
    if (last) snprintf(line, size, "%.*s", (int)strcspn(last, "\r\n"), last);
    return last != NULL;
}

static tunemul_status explain_failure(const llama_runner *runner, const tm_child_result *result) {
    char cause[512] = "";
    if (result->timed_out) return TM_FAIL(TUNEMUL_FAILED, "%s took too long", runner->bench);
    if (!find_line(result->errors, "error: ", cause, sizeof cause)) {
        const char *end = result->errors + strlen(result->errors), *start;
        while (end > result->errors && strchr("\r\n", end[-1])) end--;
        for (start = end; start > result->errors && start[-1] != '\n';) start--;
        snprintf(cause, sizeof cause, "%.*s", (int)(end - start), start);
    }
    return TM_FAIL(TUNEMUL_FAILED, "%s failed with status %d%s%s", runner->bench,
                   result->exit_status, cause[0] ? ": " : "", cause);
}

static tunemul_status check_side(const llama_runner *runner, llama_side side, const char *errors) {
    if ((strstr(errors, active_line) == NULL) == (side == LLAMA_STOCK)) return TUNEMUL_OK;
    if (side == LLAMA_STOCK)
        return TM_FAIL(TUNEMUL_FAILED,
                       "%s loads another release of tunemul, which cannot be switched off; remove "
                       "it, or run 'tunemul install' again",
                       runner->bench);
    char cause[512] = "it did not load the plug-in, which needs a build with shared libraries";
    find_line(errors, "tunemul: inactive: ", cause, sizeof cause);
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "tunemul is not active in %s: %s", runner->bench, cause);
}

static bool goes_on(void *user) {
    const llama_runner *runner = user;
    return !cli_interrupted() && (runner->deadline == 0 || tm_now() < runner->deadline);
}

// Linux starts a child's peak memory from its parent's, which is large after tuning.
static void forget_own_peak(void) {
    FILE *file = tm_file_open("/proc/self/clear_refs", TM_FILE_WRITE);
    if (!file) return;
    fputs("5", file);
    fclose(file);
}

// The result needs freeing whatever the status.
static tunemul_status start(const llama_runner *runner, llama_side side,
                            const char *words[MOST_WORDS + 1], double most_seconds,
                            tm_child_result *result) {
    *result = (tm_child_result){0};
    char store[2 * TM_PATH_BYTES];
    const char *arguments[MOST_WORDS + 2] = {runner->bench};
    memcpy(arguments + 1, words, MOST_WORDS * sizeof *words);
    snprintf(store, sizeof store, "TUNEMUL_STORE=%s%s", runner->store,
             side == LLAMA_TUNED ? "" : ".absent");
    const char *const variables[] = {store, "TUNEMUL_LOG=warning",
                                     side == LLAMA_STOCK ? "TUNEMUL_DISABLE=1" : "TUNEMUL_DISABLE",
                                     NULL};
    tm_openmp_rest();
    forget_own_peak();
    const tunemul_status status = tm_child_run(
        &(tm_child){arguments, variables, most_seconds, goes_on, (void *)runner}, result);
    // Ctrl-C reaches the child too, and may end it first.
    if (status == TUNEMUL_INTERRUPTED || cli_interrupted())
        return TM_FAIL(TUNEMUL_INTERRUPTED, "interrupted");
    TM_TRY(status);
    return result->exit_status == 0 ? TUNEMUL_OK : explain_failure(runner, result);
}

// llama-bench loads its backends before it prints its help, so the plug-in has its say.
static tunemul_status try_plugin(llama_runner *runner) {
    tm_child_result result;
    tunemul_status status = start(runner, LLAMA_TUNED, (const char * [MOST_WORDS + 1]){"--help"},
                                  START_UP_SECONDS, &result);
    if (status == TUNEMUL_OK) status = check_side(runner, LLAMA_TUNED, result.errors);
    if (status == TUNEMUL_OK) {
        find_line(result.errors, active_line, runner->kernels, sizeof runner->kernels);
        runner->has_auto_attention = strstr(result.output, "--flash-attn <on|off|auto>") != NULL;
    }
    tm_child_result_free(&result);
    return status;
}

// Under OMP_PROC_BIND our own runtime has pinned this thread, and a child would inherit that.
static tunemul_status unpin(hwloc_topology_t hardware, hwloc_const_cpuset_t allowed, void *user) {
    (void)user;
    hwloc_set_cpubind(hardware, allowed, HWLOC_CPUBIND_THREAD);
    return TUNEMUL_OK;
}

tunemul_status llama_open(const cli_options *options, const char *store, llama_runner *runner) {
    *runner = (llama_runner){.store = store, .is_installed = true};
    TM_TRY(find_model(options->model, runner->model));
    TM_TRY(find_bench(options->llama_folder, runner->bench));
    tm_machine machine;
    TM_TRY(tm_machine_detect(0, NULL, &machine));
    runner->threads.team = tm_machine_threads(&machine);
    if (options->threads > 0 && options->threads < runner->threads.team)
        runner->threads.team = (int)options->threads;
    TM_TRY(tm_hardware_visit(unpin, NULL));
    const tunemul_status status = try_plugin(runner);
    if (status != TUNEMUL_UNSUPPORTED) return status;
    runner->is_installed = false;
    TM_TRY(cli_preload());
    return try_plugin(runner);
}

void llama_add_flag(json_t *words, const char *flag, const char *format, ...) {
    char value[TM_PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    json_array_append_new(words, json_string(flag));
    json_array_append_new(words, cli_string(value));
}

// A backend may print lines of its own among them.
static tunemul_status read_tests(const llama_runner *runner, char *lines, json_t **tests) {
    *tests = json_array();
    tm_make_valid(lines);
    bool have_speeds = true;
    for (size_t length; *lines; lines += length + (lines[length] == '\n')) {
        length = strcspn(lines, "\n");
        if (lines[0] != '{') continue;
        json_t *test = json_loadb(lines, length, 0, NULL);
        have_speeds &= llama_speed(test) > 0;
        json_array_append_new(*tests, test);
    }
    if (have_speeds && json_array_size(*tests) > 0) return TUNEMUL_OK;
    json_decref(*tests);
    return TM_FAIL(TUNEMUL_FAILED, "%s printed no speeds that can be read", runner->bench);
}

tunemul_status llama_run(const llama_runner *runner, llama_side side, const json_t *words,
                         double most_seconds, llama_outcome *outcome) {
    const char *all[MOST_WORDS + 1] = {"-m", runner->model, "-o", "jsonl", "-r", "1"};
    size_t count = 6;
    bool sets_attention = false;
    for (size_t i = 0; i < json_array_size(words) && count + 2 < MOST_WORDS; i++) {
        all[count] = json_string_value(json_array_get(words, i));
        sets_attention |= strcmp(all[count++], "-fa") == 0;
    }
    // An older llama-bench leaves flash attention off, though its llama-server turns it on.
    if (!sets_attention && !runner->has_auto_attention) {
        all[count++] = "-fa";
        all[count] = "1";
    }
    *outcome = (llama_outcome){.threads_lost = tm_threads_lost(&runner->threads)};
    tm_child_result result;
    tunemul_status status = start(runner, side, all, most_seconds, &result);
    if (status == TUNEMUL_OK) status = check_side(runner, side, result.errors);
    if (status == TUNEMUL_OK) status = read_tests(runner, result.output, &outcome->tests);
    if (status == TUNEMUL_OK)
        find_line(result.errors, "tunemul: left to ggml: ", outcome->left_to_ggml,
                  sizeof outcome->left_to_ggml);
    outcome->peak_bytes = result.peak_bytes;
    outcome->seconds = result.seconds;
    tm_child_result_free(&result);
    return status;
}

// By its bare name, if that is what the PATH finds.
static void add_program(cli_line *line, const char *name, const char *path) {
    char found[TM_PATH_BYTES];
    cli_line_quote(line,
                   tm_find_program(name, found) && tm_is_same_file(found, path) ? name : path);
}

json_t *llama_server_command(const llama_runner *runner, const char *store, const json_t *flags) {
    char folder[TM_PATH_BYTES], path[TM_PATH_BYTES] = "tunemul";
    cli_line line;
    cli_line_start(&line);
    if (!runner->is_installed || store) {
        tm_program_path(path);
        add_program(&line, "tunemul", path);
        cli_line_add(&line, " run %s", store ? "--store " : "--");
        if (store) cli_line_quote(&line, store);
        cli_line_add(&line, store ? " -- " : " ");
    }
    memcpy(folder, runner->bench, sizeof folder);
    tm_cut_base_name(folder);
    tm_join_path(path, folder, "llama-server" TM_PROGRAM_SUFFIX);
    add_program(&line, "llama-server", path);
    cli_line_add(&line, " -m ");
    cli_line_quote(&line, runner->model);
    for (size_t i = 0; i < json_array_size(flags); i++)
        cli_line_add(&line, " %s", json_string_value(json_array_get(flags, i)));
    return cli_line_finish(&line);
}
