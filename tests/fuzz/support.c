#include "support.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/context.h"
#include "base/process.h"
#include "base/unicode.h"
#include "predict/predict.h"

static char folder[TM_PATH_BYTES / 2], input[TM_PATH_BYTES];

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s is false; the last error is '%s'\n", file, line, condition,
            tunemul_last_error());
    abort();
}

void check_message(void *user, const char *message) {
    (void)user;
    static char copy[1 << 16];
    snprintf(copy, sizeof copy, "%s", message);
    tm_make_harmless(copy);
    REQUIRE(copy[0] != '\0' && strcmp(copy, message) == 0);
}

static ssize_t check_output(void *user, const char *text, size_t bytes) {
    (void)user;
    for (size_t i = 0; i < bytes; i++) REQUIRE(text[i] == '\n' || (unsigned char)text[i] >= ' ');
    return (ssize_t)bytes;
}

bool succeeded(tunemul_status status) {
    REQUIRE(status != TUNEMUL_NO_MEMORY);
    if (status != TUNEMUL_OK) check_message(NULL, tunemul_last_error());
    return status == TUNEMUL_OK;
}

static void remove_folder(void) {
    char lock[TM_PATH_BYTES];
    snprintf(lock, sizeof lock, "%s/input.lock", folder);
    unlink(lock);
    unlink(input);
    rmdir(folder);
}

// libFuzzer limits only the wall time, and takes this signal as a request to finish.
static void finish(int number) {
    (void)number;
    raise(SIGUSR1);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *temporary = tm_setting(NULL, "TMPDIR");
    snprintf(folder, sizeof folder, "%s/tunemul-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    snprintf(input, sizeof input, "%s/input", folder);
    stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = check_output});
    signal(SIGXCPU, finish);
    return 0;
}

const char *write_input(const uint8_t *data, size_t bytes) {
    FILE *file = fopen(input, "we");
    REQUIRE(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
    return input;
}

bool is_speed(double value) { return isfinite(value) && value >= 0; }

void predict(const tm_node *node, const tm_model *model) {
    static const tunemul_predict_options cases[] = {{.gpu_layers = TUNEMUL_LAYERS_THAT_FIT},
                                                    {.prompt = 700,
                                                     .generated = 3,
                                                     .depth = 1 << 20,
                                                     .key_type = "q8_0",
                                                     .threads = 3,
                                                     .gpu_layers = 2,
                                                     .cpu_expert_layers = 1,
                                                     .without_plugin = true}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        tunemul_predict_options options = cases[i];
        options.warning = check_message;
        tunemul_prediction result;
        if (!succeeded(tm_predict(node, model, &options, &result))) continue;
        REQUIRE(is_speed(result.prompt_tps) && is_speed(result.generation_tps));
        REQUIRE(result.memory_bytes > 0 && result.gpu_memory_bytes >= 0 && result.cache_bytes >= 0);
    }
}

static void use_shapes(const tm_model *model) {
    static tunemul_context *context;
    const tunemul_options options = {
        .struct_size = sizeof options, .threads = 2, .store = "", .backends = "cpu"};
    REQUIRE(context || succeeded(tunemul_create(&options, &context)));
    for (size_t i = 0; i < model->shape_count; i++) {
        const tm_model_shape *each = &model->shapes[i];
        REQUIRE(each->count > 0 && each->bytes >= 0 && is_speed(each->token_bytes));
        REQUIRE(i == 0 || each->token_bytes <= each[-1].token_bytes);
        if (succeeded(tm_shape_check(each->shape)))
            REQUIRE(tunemul_select(context, each->shape, 9));
    }
}

void use_model(const char *name) {
    static tunemul_profile *profile;
    REQUIRE(profile || succeeded(tm_profile_load(TEST_DATA "/profile-version-1.json", &profile)));
    tm_model model;
    if (succeeded(tm_model_open(name, &model))) {
        REQUIRE(model.parameters >= 0 && model.weight_bytes >= 0);
        use_shapes(&model);
        predict(profile->nodes, &model);
    }
    tm_model_free(&model);
}
