// Each allocation of each call fails in turn. The sanitizers find what a failure leaks.
#include <stdlib.h>

#include "profiler/format/profile.h"
#include "support_tuning.h"
#include "tune/comparisons.h"

enum { M = 20, N = 64, K = 64 };
static const tunemul_shape known = {TUNEMUL_Q8_0, N, K}, added = {TUNEMUL_F32, 8, 8};
static const uint8_t w[N * K * 2];
static const float x[M * K];
static float y[M * N];

static tunemul_context *context;
static tunemul_profile *profile;
static char *store_text, *profile_text;

// An action calls this once the library has returned, so that its checks can allocate.
static bool has_failed;
static int64_t failing_allocation;
static tunemul_status finish(tunemul_status status) {
    has_failed = allocations() >= failing_allocation;
    fail_allocation_after(INT32_MAX);
    if (status != TUNEMUL_OK) ASSERT_FAILS(status, TUNEMUL_NO_MEMORY, "memory");
    return status;
}

static int64_t in_a_hurry(int64_t step) { return long_tests() ? 1 : step; }

// Returns how many there were.
static int64_t fail_each_allocation(tunemul_status (*action)(void), int64_t step) {
    for (int64_t successes = 0;; successes += step) {
        set_case("allocation %d fails", (int)successes + 1);
        failing_allocation = allocations() + successes + 1;
        fail_allocation_after(successes);
        const tunemul_status status = action();
        clear_case();
        if (has_failed) continue;
        ASSERT_OK(status);
        return successes;
    }
}

static tunemul_status multiply(void) {
    const tunemul_product product = tunemul_dense_product(TUNEMUL_Q8_0, 1, N, K, w, x, y);
    return tunemul_multiply(context, &product, NULL, 0);
}

static tunemul_status pack_and_multiply(void) {
    tunemul_product product = tunemul_dense_product(TUNEMUL_Q8_0, M, N, K, w, x, y);
    tunemul_packed *packed;
    tunemul_status status = tunemul_pack(context, &product, &packed);
    product.packed = packed;
    if (status == TUNEMUL_OK) status = tunemul_multiply(context, &product, NULL, 0);
    tunemul_packed_free(packed);
    finish(status);
    ASSERT_OK(multiply());
    return status;
}

static tunemul_status gemm(void) {
    return finish(tunemul_gemm(context, TUNEMUL_ROW_MAJOR, TUNEMUL_NO_TRANS, TUNEMUL_NO_TRANS, M, N,
                               K, 2, x, K, TUNEMUL_Q8_0, w, N, 1, y, N));
}

static void multiplying(void **state) {
    (void)state;
    context = open_tuner("");
    assert_true(fail_each_allocation(pack_and_multiply, 1) >= 3);
    assert_true(fail_each_allocation(gemm, 1) >= 1);
    tunemul_destroy(context);
}

static void log_message(void *user, tunemul_log_level level, const char *message) {
    (void)level;
    collect_message(user, message);
}

static tunemul_status create(void) {
    const tunemul_options options = {.struct_size = sizeof options,
                                     .threads = 1,
                                     .store = STORE,
                                     .backends = "cpu",
                                     .isa = "generic",
                                     .log = log_message};
    tunemul_context *created;
    messages[0] = '\0';
    const tunemul_status status = finish(tunemul_create(&options, &created));
    REQUIRE((status == TUNEMUL_OK) == (created != NULL));
    if (created && !is_tuned(created, known)) ASSERT_CONTAINS(messages, "out of memory");
    tunemul_destroy(created);
    return status;
}

static tunemul_status validate(void) {
    return finish(tunemul_validate_store(context, NULL, NULL, NULL));
}

// The store holds what it did and, after success, the new shape under the same fingerprint.
static tunemul_status check_added(tunemul_status status) {
    tm_timings_list list = {0};
    json_t *document;
    ASSERT_OK(tm_store_open(STORE, &document));
    ASSERT_OK(tm_store_timings(document, context->tuner.fingerprint, false, &list));
    json_decref(document);
    REQUIRE(tm_timings_find(&list, known) &&
            list.items[0].count == context->tuner.timings.items[0].count);
    REQUIRE(status != TUNEMUL_OK || tm_timings_find(&list, added));
    tm_timings_list_free(&list);
    write_file(STORE, store_text);
    return status;
}

static tunemul_status save(void) {
    tm_timings timings = context->tuner.timings.items[0];
    timings.shape = added;
    return check_added(finish(tm_store_save(STORE, context->tuner.fingerprint, &timings, NULL)));
}

static tunemul_status tune_another_shape(void) {
    const tunemul_status status =
        finish(tune(context, added, (tunemul_tune_options){.max_batch = 1, .passes = 1}));
    ASSERT_OK(multiply());
    check_added(status);
    ASSERT_OK(tm_tuner_load(&context->tuner));
    return status;
}

static tunemul_status save_and_load_comparison(void) {
    const tm_machine *machine = &context->tuner.machine;
    tm_comparisons list = {0};
    tunemul_status status =
        tm_comparison_save(STORE, machine, "host", &(tm_comparison){added, {{1, 2, 3}}, 1});
    if (status == TUNEMUL_OK) status = tm_comparisons_load(STORE, machine, "host", &list);
    if (finish(status) == TUNEMUL_OK)
        REQUIRE(list.count == 1 && list.items[0].speedups[0].over_plain == 3);
    free(list.items);
    write_file(STORE, store_text);
    return status;
}

static void reading_and_writing_the_store(void **state) {
    (void)state;
    setenv("TUNEMUL_ISA", "generic", 1); // few strategies make a short store
    context = open_tuner(STORE);
    store_times(context, known, NULL, 0);
    ASSERT_OK(tm_tuner_load(&context->tuner));
    store_text = read_file(STORE);
    assert_true(fail_each_allocation(create, in_a_hurry(29)) > 200);
    assert_true(fail_each_allocation(validate, in_a_hurry(3)) > 200);
    assert_true(fail_each_allocation(save, in_a_hurry(11)) > 500);
    // Each try fills a pool of weights. Its reading, measuring and saving are also failed apart.
    assert_true(fail_each_allocation(tune_another_shape, 797) > 500);
    assert_true(fail_each_allocation(save_and_load_comparison, in_a_hurry(7)) > 500);
    free(store_text);
    tunemul_destroy(context);
}

static tunemul_status tune_in_memory(void) {
    const tunemul_status status = finish(
        tune(context, added, (tunemul_tune_options){.force = true, .max_batch = 1, .passes = 1}));
    ASSERT_OK(multiply());
    REQUIRE(status != TUNEMUL_OK || is_tuned(context, added));
    return status;
}

static void measuring(void **state) {
    (void)state;
    setenv("TUNEMUL_ISA", "generic", 1);
    context = open_tuner("");
    assert_true(fail_each_allocation(tune_in_memory, in_a_hurry(13)) > 20);
    tunemul_destroy(context);
}

static void a_strategy_that_could_not_be_registered_can_be_tried_again(void **state) {
    (void)state;
    mock own = {.name = "own"};
    const tunemul_strategy strategy = describe_mock(&own);
    context = open_tuner("");
    tunemul_status status = TUNEMUL_NO_MEMORY;
    for (int64_t successes = 0; status == TUNEMUL_NO_MEMORY; successes++) {
        fail_allocation_after(successes);
        status = tunemul_register_strategy(context, &strategy);
        use_real_system();
        assert_non_null(tunemul_select(context, (tunemul_shape){TUNEMUL_F16, 8, 8}, 1));
    }
    ASSERT_OK(status);
    tunemul_destroy(context);
}

static tunemul_status parse_and_serialize(void) {
    tunemul_profile *parsed;
    char *text = NULL;
    tunemul_status status = tunemul_profile_parse(profile_text, strlen(profile_text), &parsed);
    REQUIRE((status == TUNEMUL_OK) == (parsed != NULL));
    if (parsed) status = tunemul_profile_serialize(parsed, &text);
    if (finish(status) == TUNEMUL_OK) assert_string_equal(text, profile_text);
    free(text);
    tunemul_profile_free(parsed);
    return status;
}

static const char *model;
static double expected_tps;

static tunemul_status predict(void) {
    tunemul_prediction result = {.struct_size = sizeof result};
    const tunemul_status status = finish(tunemul_predict(profile, model, NULL, &result));
    if (status == TUNEMUL_OK) ASSERT_NEAR(result.prompt_tps, expected_tps, 0);
    return status;
}

static tunemul_status plan(void) {
    tm_node server = profile->nodes[0];
    TM_SET_TEXT(server.name, "server");
    const tunemul_profile *const profiles[] = {profile, &(tunemul_profile){&server, 1}};
    tunemul_split *split;
    const tunemul_status status = finish(tunemul_plan(profiles, 2, model, NULL, &split));
    REQUIRE(status == TUNEMUL_OK ? split->share_count > 0 : split == NULL);
    tunemul_split_free(split);
    return status;
}

static void profiles_and_predictions(void **state) {
    (void)state;
    static const char *const models[] = {"tinyllama-1.1b:q4_k_m", TEST_DATA "/tiny.ggjt.bin",
                                         TEST_DATA "/tiny-00002-of-00002.gguf"};
    profile = NULL;
    ASSERT_OK(tm_profile_load(TEST_DATA "/profile-version-1.json", &profile));
    ASSERT_OK(tunemul_profile_serialize(profile, &profile_text));
    assert_true(fail_each_allocation(parse_and_serialize, in_a_hurry(7)) > 1000);
    for (size_t i = 0; i < TM_COUNT(models); i++) {
        tunemul_prediction result = {.struct_size = sizeof result};
        model = models[i];
        ASSERT_OK(tunemul_predict(profile, model, NULL, &result));
        expected_tps = result.prompt_tps;
        assert_true(fail_each_allocation(predict, 1) > 20);
    }
    assert_true(fail_each_allocation(plan, 1) > 20);
    free(profile_text);
    tunemul_profile_free(profile);
}

static int64_t probes;

// A probe that fails is recorded as missing, so the profile must still be whole.
static tunemul_status probe(void) {
    const tunemul_probe_options options = {.struct_size = sizeof options,
                                           .probes = probes,
                                           .model = TEST_DATA "/tiny.ggjt.bin",
                                           .folder = ".",
                                           .types = &known.type,
                                           .type_count = 1,
                                           .passes = 1,
                                           .budget_seconds = 0.05};
    tunemul_profile *made;
    const tunemul_status status = finish(tunemul_probe(context, &options, &made));
    REQUIRE((status == TUNEMUL_OK) == (made != NULL));
    char *text = NULL;
    if (made) ASSERT_OK(tunemul_profile_serialize(made, &text));
    tunemul_profile_free(made);
    if (text) ASSERT_OK(tunemul_profile_parse(text, strlen(text), &made));
    tunemul_profile_free(made);
    free(text);
    return status;
}

static void probing(void **state) {
    (void)state;
    context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    probes = long_tests() ? 0 : TUNEMUL_PROBE_CPU | TUNEMUL_PROBE_MODEL;
    assert_true(fail_each_allocation(probe, 1) > 20);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(multiplying),
        TEST(reading_and_writing_the_store),
        TEST(measuring),
        TEST(a_strategy_that_could_not_be_registered_can_be_tried_again),
        TEST(profiles_and_predictions),
        TEST(probing),
    };
    count_json_allocations();
    return RUN_TESTS(tests, argc, argv);
}
