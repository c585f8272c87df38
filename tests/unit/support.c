#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/folders.h"
#include "base/paths.h"
#include "base/process.h"
#include "support_system.h"

static char sandbox[TM_PATH_BYTES], current_case[512];
static bool has_leftovers;

// A link is removed, and never followed.
static void remove_entry(const char *name, void *folder) {
    char path[TM_PATH_BYTES];
    if (!tm_join_path(path, folder, name) || tm_file_remove(path)) return;
    tm_folder_visit(path, remove_entry, path);
    has_leftovers |= !tm_file_remove(path);
}

static int empty_sandbox(void) {
    has_leftovers = false;
    return !tm_folder_visit(sandbox, remove_entry, sandbox) || has_leftovers;
}

void enter_sandbox(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const char *temporary = tm_setting(tm_setting(NULL, "TEMP"), "TMPDIR");
    snprintf(sandbox, sizeof sandbox, "%s/tunemul-test-%" PRId64 "-%.6f",
             temporary ? temporary : "/tmp", tm_process_id(), tm_now());
    if (tm_folder_make(sandbox) && chdir(sandbox) == 0 && tm_real_path(".", sandbox)) return;
    perror(sandbox);
    exit(EXIT_FAILURE);
}

int leave_sandbox(int failures) {
    return empty_sandbox() != 0 || chdir("..") != 0 || !tm_file_remove(sandbox) || failures != 0;
}

void clear_settings(void) {
    static const char *const settings[] = {"TUNEMUL_STORE", "TUNEMUL_BACKENDS", "TUNEMUL_ISA",
                                           "TUNEMUL_CPU",   "TUNEMUL_BLAS",     "TUNEMUL_LOG",
                                           "XDG_CACHE_HOME"};
    for (size_t i = 0; i < TM_COUNT(settings); i++) tm_set_variable(settings[i], NULL);
    tm_set_variable("GGML_OPENCL_PLATFORM", NULL);
    tm_set_variable("GGML_OPENCL_DEVICE", NULL);
    tm_set_variable("OCL_ICD_VENDORS", "/dev/null"); // hides the machine's OpenCL drivers
    tm_set_variable("TUNEMUL_CUDA_DEVICE", NULL);
    tm_set_variable("CUDA_VISIBLE_DEVICES", "-1"); // and its CUDA devices
}

int begin_test(void **state) {
    (void)state;
    clear_settings();
    return !tm_set_variable("HOME", sandbox) || !tm_set_variable("LOCALAPPDATA", sandbox) ||
           empty_sandbox() != 0;
}

int end_test(void **state) {
    (void)state;
    use_real_system();
    if (*current_case) print_error("The case was: %s\n", current_case);
    clear_case();
    return 0;
}

void set_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

void clear_case(void) { current_case[0] = '\0'; }

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void check_status(const char *file, int line, tunemul_status got, tunemul_status wanted,
                  const char *cause) {
    if (got != wanted)
        fail_at(file, line, "status %d, not %d; the last error is '%s'", got, wanted,
                tunemul_last_error());
    if (wanted == TUNEMUL_OK) return;
    check_contains(file, line, tunemul_last_error(), cause);
    tm_set_error("(none)"); // so that the next failure must bring its own message
}

void check_contains(const char *file, int line, const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_at(file, line, "'%s' lacks '%s'", text ? text : "NULL", part);
}

void check_near(const char *file, int line, double got, double wanted, double limit) {
    if (!(fabs(got - wanted) <= limit))
        fail_at(file, line, "%.9g is not within %.3g of %.9g", got, limit, wanted);
}

tunemul_context *open_context(tunemul_options options) {
    options.struct_size = sizeof options;
    if (!options.store) options.store = "";
    tunemul_context *context;
    ASSERT_OK(tunemul_create(&options, &context));
    return context;
}

bool has_backend(const tunemul_context *context, const char *name) {
    for (int i = 0; i < TM_BACKEND_COUNT; i++)
        if (strcmp(context->backends[i].name, name) == 0) return context->backends[i].available;
    return false;
}

void run_forwards(void *user, int workers, tunemul_task task, void *argument) {
    (void)user;
    for (int worker = 0; worker < workers; worker++) task(argument, worker, workers);
}

void run_backwards(void *user, int workers, tunemul_task task, void *argument) {
    (void)user;
    for (int worker = workers - 1; worker >= 0; worker--) task(argument, worker, workers);
}

void *allocate(int64_t count, size_t item_bytes) {
    void *memory = calloc((size_t)tm_max(count, 1), item_bytes);
    REQUIRE(memory);
    return memory;
}

void write_file(const char *path, const char *text) {
    char folder[TM_PATH_BYTES];
    snprintf(folder, sizeof folder, "%s", path);
    tm_make_folders(folder);
    FILE *file = tm_file_open(path, TM_FILE_WRITE);
    REQUIRE(file);
    fputs(text, file);
    REQUIRE(fclose(file) == 0);
}

char *read_file(const char *path) {
    tm_file_facts facts;
    FILE *file = tm_file_open(path, TM_FILE_READ);
    if (!file || !tm_file_describe(path, &facts)) FAIL("cannot read %s", path);
    char *text = allocate(facts.bytes + 1, 1);
    REQUIRE(fread(text, 1, (size_t)facts.bytes, file) == (size_t)facts.bytes);
    fclose(file);
    return text;
}

bool file_exists(const char *path) { return tm_file_exists(path); }
