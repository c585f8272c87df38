#include "support.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support_system.h"

static char sandbox[TM_PATH_BYTES], current_case[512];

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about;
    (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

static int empty_sandbox(void) { return nftw(sandbox, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

void enter_sandbox(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const char *temporary = tm_setting(NULL, "TMPDIR");
    snprintf(sandbox, sizeof sandbox, "%s/tunemul-test-XXXXXX", temporary ? temporary : "/tmp");
    if (mkdtemp(sandbox) && chdir(sandbox) == 0 && getcwd(sandbox, sizeof sandbox)) return;
    perror(sandbox);
    exit(EXIT_FAILURE);
}

int leave_sandbox(int failures) {
    return empty_sandbox() != 0 || rmdir(sandbox) != 0 || failures != 0;
}

void clear_settings(void) {
    static const char *const settings[] = {"TUNEMUL_STORE", "TUNEMUL_BACKENDS", "TUNEMUL_ISA",
                                           "TUNEMUL_CPU",   "TUNEMUL_BLAS",     "TUNEMUL_LOG",
                                           "XDG_CACHE_HOME"};
    for (size_t i = 0; i < TM_COUNT(settings); i++) unsetenv(settings[i]);
    unsetenv("GGML_OPENCL_PLATFORM");
    unsetenv("GGML_OPENCL_DEVICE");
    setenv("OCL_ICD_VENDORS", "/dev/null", 1); // hides the machine's OpenCL drivers
    unsetenv("TUNEMUL_CUDA_DEVICE");
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1); // and its CUDA devices
}

int begin_test(void **state) {
    (void)state;
    clear_settings();
    return setenv("HOME", sandbox, 1) != 0 || empty_sandbox() != 0;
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
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    fputs(text, file);
    REQUIRE(fclose(file) == 0);
}

char *read_file(const char *path) {
    struct stat about;
    FILE *file = fopen(path, "re");
    if (!file || fstat(fileno(file), &about) != 0) FAIL("cannot read %s", path);
    char *text = allocate(about.st_size + 1, 1);
    REQUIRE(fread(text, 1, (size_t)about.st_size, file) == (size_t)about.st_size);
    fclose(file);
    return text;
}

bool file_exists(const char *path) { return access(path, F_OK) == 0; }
