// The public call. tests/test_predict.py checks the figures.
#include <string.h>

#include "support.h"

// Weights of f16 are read at 10 GB/s.
static const char machine[] =
    "{\"version\": 1, \"nodes\": [{\"name\": \"box\", \"threads\": 4,"
    " \"memory\": {\"available_bytes\": 1e11, \"read_gbps\": 12},"
    " \"devices\": [{\"name\": \"cpu\", \"source\": \"tunemul\", \"kind\": \"cpu\", \"rates\": ["
    "{\"operation\": \"product\", \"type\": \"f16\", \"batch\": 1, \"n\": 1, \"k\": 1,"
    " \"gflops\": 10}]}]}]}";
static const char model[] = "llama-7b:f16";

static tunemul_profile *parse_machine(void) {
    tunemul_profile *profile;
    ASSERT_OK(tunemul_profile_parse(machine, strlen(machine), &profile));
    return profile;
}

static void count_warning(void *count, const char *message) {
    ASSERT_CONTAINS(message, "no rate for attention");
    ++*(int *)count;
}

static void defaults_and_warnings(void **state) {
    (void)state;
    tunemul_profile *profile = parse_machine();
    tunemul_prediction usual = {.struct_size = sizeof usual}, deep = usual;
    ASSERT_OK(tunemul_predict(profile, model, NULL, &usual));
    ASSERT_NEAR(usual.generation_tps, 10 / 13.25, 0.01);
    assert_int_equal(usual.generation_bound, TUNEMUL_BOUND_MEMORY);
    assert_int_equal(usual.context, 512);
    assert_int_equal(usual.best_threads, 4);
    assert_true(usual.fits && usual.rough);

    int warnings = 0;
    const tunemul_predict_options options = {.struct_size = sizeof options,
                                             .generated = 1,
                                             .depth = 1023,
                                             .warning = count_warning,
                                             .user = &warnings};
    ASSERT_OK(tunemul_predict(profile, model, &options, &deep));
    assert_true(deep.prompt_tps == 0 && deep.generation_tps < usual.generation_tps);
    assert_int_equal(deep.cache_bytes, 512 << 20);
    assert_int_equal(warnings, 1);
    tunemul_profile_free(profile);
}

static void wrong_arguments(void **state) {
    (void)state;
    tunemul_profile *profile = parse_machine();
    tunemul_prediction result = {0};
    ASSERT_FAILS(tunemul_predict(profile, model, NULL, &result), TUNEMUL_INVALID, "struct_size");
    result.struct_size = sizeof result;
    ASSERT_FAILS(tunemul_predict(NULL, model, NULL, &result), TUNEMUL_INVALID, "NULL");
    ASSERT_FAILS(tunemul_predict(profile, "a.gguf", NULL, &result), TUNEMUL_IO, "a.gguf");
    const struct {
        tunemul_predict_options options;
        tunemul_status status;
        const char *cause;
    } cases[] = {{{.depth = -1}, TUNEMUL_INVALID, "count of tokens"},
                 {{.prompt = INT64_MAX}, TUNEMUL_INVALID, "count of tokens"},
                 {{.threads = -1}, TUNEMUL_INVALID, "threads"},
                 {{.gpu_layers = -2}, TUNEMUL_INVALID, "layers"},
                 {{.value_type = "q6_K"}, TUNEMUL_INVALID, "no cache of type"},
                 {{.without_plugin = true}, TUNEMUL_UNTUNED, "--ggml"}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        tunemul_predict_options options = cases[i].options;
        options.struct_size = sizeof options;
        ASSERT_FAILS(tunemul_predict(profile, model, &options, &result), cases[i].status,
                     cases[i].cause);
    }
    assert_true(result.generation_tps == 0);
    tunemul_profile_free(profile);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(defaults_and_warnings), TEST(wrong_arguments)};
    return RUN_TESTS(tests, argc, argv);
}
