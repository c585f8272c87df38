// The public calls on profiles, and the cases that the probes choose.
#include <math.h>
#include <stdlib.h>

#include "model/model.h"
#include "profiler/cases.h"
#include "profiler/engines/operands.h"
#include "profiler/engines/own_engine.h"
#include "support_device.h"
#include "support_system.h"

static char *serialized(const tunemul_profile *profile) {
    char *json;
    ASSERT_OK(tunemul_profile_serialize(profile, &json));
    return json;
}

static void a_released_profile_reads_the_same(void **state) {
    (void)state;
    char *text = read_file(TEST_DATA "/profile-version-1.json");
    tunemul_profile *profile;
    ASSERT_OK(tunemul_profile_parse(text, strlen(text), &profile));
    const tm_node *node = &profile->nodes[0];
    assert_string_equal(node->name, "sample");
    const tm_profile_device *device = tm_node_device(node, TM_SOURCE_GGML, TM_KIND_CPU);
    REQUIRE(device && device->rate_count > 4);
    const tm_device_rate *rate = &device->rates[4];
    assert_string_equal(rate->operation, TM_OPERATION_EXPERTS);
    assert_string_equal(rate->type, "q4_K");
    REQUIRE(rate->repacked);
    ASSERT_NEAR(rate->gflops.median, 136, 1);

    char *again = serialized(profile);
    json_t *before = json_loads(text, 0, NULL), *after = json_loads(again, 0, NULL);
    REQUIRE(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    free(again);
    tunemul_profile_free(profile);
    free(text);
}

// In a buffer of just its length, where a sanitizer sees any reading beyond.
static void a_cut_profile_is_refused(void **state) {
    (void)state;
    char *text = read_file(TEST_DATA "/profile-version-1.json");
    for (size_t bytes = 0; bytes < strlen(text) - 2; bytes = 2 * bytes + 1) {
        char *cut = memcpy(allocate((int64_t)bytes + !bytes, 1), text, bytes);
        tunemul_profile *profile;
        ASSERT_FAILS(tunemul_profile_parse(cut, bytes, &profile), TUNEMUL_DAMAGED, "the profile");
        assert_null(profile);
        free(cut);
    }
    free(text);
}

static void running_out_of_memory_leaves_no_profile(void **state) {
    (void)state;
    char *text = read_file(TEST_DATA "/profile-version-1.json");
    tunemul_profile *profile = NULL;
    int64_t successes = 0;
    for (; !profile; successes++) {
        fail_allocation_after(successes);
        const tunemul_status status = tunemul_profile_parse(text, strlen(text), &profile);
        use_real_system();
        assert_int_equal(status, profile ? TUNEMUL_OK : TUNEMUL_NO_MEMORY);
    }
    REQUIRE(successes > 10);
    tunemul_profile_free(profile);
    free(text);
}

static tunemul_status probe(tunemul_context *context, tunemul_probe_options options,
                            tunemul_profile **profile) {
    options.struct_size = sizeof options;
    return tunemul_probe(context, &options, profile);
}

static void each_probe_runs_alone(void **state) {
    (void)state;
    static const tunemul_type type = TUNEMUL_Q8_0;
    tunemul_context *context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    for (int64_t one = TUNEMUL_PROBE_CPU; one <= TUNEMUL_PROBE_MODEL; one *= 2) {
        tunemul_profile *profile;
        ASSERT_OK(probe(
            context,
            (tunemul_probe_options){.probes = one,
                                    .model = one == TUNEMUL_PROBE_MODEL ? "llama-3b:q8_0" : NULL,
                                    .types = &type,
                                    .type_count = 1,
                                    .passes = 1,
                                    .budget_seconds = one == TUNEMUL_PROBE_DISK ? 1 : 600},
            &profile));
        const tm_node *node = profile->nodes;
        assert_int_equal(node->cpu.cores > 0, one == TUNEMUL_PROBE_CPU);
        assert_int_equal(tm_rate_is_known(&node->memory.read_gbps), one == TUNEMUL_PROBE_MEMORY);
        assert_int_equal(node->disk.folder[0] == '/', one == TUNEMUL_PROBE_DISK);
        assert_int_equal(node->device_count > 0 && tm_rate_is_known(&node->devices->read_gbps),
                         one == TUNEMUL_PROBE_DEVICES);
        assert_int_equal(tm_rate_is_known(&node->model.embedding_lookup_us),
                         one == TUNEMUL_PROBE_MODEL);
        char *json = serialized(profile);
        ASSERT_CONTAINS(json, "\"missing\": \"it was not asked for\"");
        free(json);
        tunemul_profile_free(profile);
    }
    tunemul_destroy(context);
}

static void other_work_is_recorded(void **state) {
    (void)state;
    tunemul_context *context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    const tunemul_probe_options options = {.probes = TUNEMUL_PROBE_MODEL,
                                           .model = "llama-3b:q8_0",
                                           .passes = 100,
                                           .budget_seconds = 600};
    use_pretend_clock();
    for (int busy = 0; busy < 2; busy++) {
        tunemul_profile *profile;
        pretend_waiting(busy ? 0.9 : 0.1);
        ASSERT_OK(probe(context, options, &profile));
        assert_in_range(profile->nodes->busy_percent, busy * 85, busy * 95);
        tunemul_profile_free(profile);
    }
    tunemul_destroy(context);
}

static bool stop(void *user, double fraction_done) {
    (void)user, (void)fraction_done;
    return false;
}

static void wrong_arguments_are_named(void **state) {
    (void)state;
    static const struct {
        tunemul_probe_options options;
        tunemul_status status;
        const char *cause;
    } cases[] = {
        {{.probes = 32}, TUNEMUL_INVALID, "probes"},
        {{.name = ""}, TUNEMUL_INVALID, "name"},
        {{.rank = -1}, TUNEMUL_INVALID, "rank"},
        {{.disk_threads = 1025}, TUNEMUL_INVALID, "threads"},
        {{.passes = -1}, TUNEMUL_INVALID, "passes"},
        {{.budget_seconds = NAN}, TUNEMUL_INVALID, "budget"},
        {{.type_count = 1}, TUNEMUL_INVALID, "types"},
        {{.backends = " "}, TUNEMUL_INVALID, "empty"},
        {{.backends = "cpu,gpu"}, TUNEMUL_INVALID, "'gpu'"},
        {{.backends = "opencl"}, TUNEMUL_UNSUPPORTED, "not available"},
        {{.model = "llama-7b"}, TUNEMUL_INVALID, "llama-7b:q4_0"},
        {{.ggml = "."}, TUNEMUL_IO, "no libggml.so"},
        {{.probes = TUNEMUL_PROBE_MEMORY, .progress = stop}, TUNEMUL_INTERRUPTED, "interrupted"}};
    tunemul_context *context = open_context((tunemul_options){.backends = "cpu"});
    tunemul_profile *profile;
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        ASSERT_FAILS(probe(context, cases[i].options, &profile), cases[i].status, cases[i].cause);
        assert_null(profile);
    }
    char *json;
    ASSERT_FAILS(tunemul_probe(NULL, NULL, &profile), TUNEMUL_INVALID, "context");
    ASSERT_FAILS(tunemul_probe(context, NULL, NULL), TUNEMUL_INVALID, "nowhere");
    ASSERT_FAILS(tunemul_profile_parse(NULL, 1, &profile), TUNEMUL_INVALID, "NULL");
    ASSERT_FAILS(tunemul_profile_serialize(NULL, &json), TUNEMUL_INVALID, "NULL");
    tunemul_profile_free(NULL);
    tunemul_destroy(context);
}

static void the_pool_is_valid_in_every_type(void **state) {
    (void)state;
    enum { VALUES = 1 << 14 };
    static uint64_t weights[VALUES / 2];
    static float values[VALUES];
    tm_fill_weights(weights, sizeof weights, 1);
    for (const tm_type *const *type = tm_all_types; *type; type++) {
        ASSERT_OK(tunemul_decode((*type)->id, weights, VALUES, values));
        for (size_t i = 0; i < VALUES; i++)
            REQUIRE(values[i] == 0 || (fabsf(values[i]) > 1e-25F && fabsf(values[i]) < 1e25F));
    }
}

static void too_little_memory_is_a_reason(void **state) {
    (void)state;
    tm_operands operands;
    ASSERT_FAILS(tm_operands_make(&(tm_machine){0}, NULL, 200 << 20, 4096, &operands),
                 TUNEMUL_NO_MEMORY, "half of the available memory");
    tm_operands_free(&operands);
}

static void a_model_chooses_the_shapes(void **state) {
    (void)state;
    tm_model model;
    tm_parts parts;
    tm_wanted wanted;
    ASSERT_OK(tm_model_open("llama3-8b:q4_k_m", &model));
    ASSERT_OK(tm_model_parts(&model, &parts));
    tm_find_wanted(NULL, NULL, 0, &model, &parts, &wanted);
    // By the bytes that a token reads. Only the first of each type must be measured.
    static const tunemul_shape first[] = {
        {TUNEMUL_Q4_K, 14336, 4096}, {TUNEMUL_Q6_K, 4096, 14336}, {TUNEMUL_Q4_K, 4096, 4096}};
    for (size_t i = 0; i < TM_COUNT(first); i++) {
        REQUIRE(tm_same_shape(wanted.matrices[i].shape, first[i]));
        assert_int_equal(wanted.matrices[i].priority, i < 2 ? TM_ESSENTIAL : TM_USEFUL);
    }
    assert_int_equal(wanted.matrices[wanted.matrix_count - 1].priority, TM_OPTIONAL);
    REQUIRE(wanted.heads[0].kv_heads == 8 && wanted.heads[1].heads == 0);
    tm_parts_free(&parts);
    tm_model_free(&model);
}

static void memory_is_read_on_each_count_of_threads(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 4, 5, 6, 8, 10, 16, 20};
    const tm_machine machine = {.thread_counts = {10, 20, 6, 5, 1}, .thread_count_total = 5};
    tm_cases cases = {0};
    tm_add_read_cases(&cases, &machine);
    REQUIRE(cases.count == TM_COUNT(counts));
    for (size_t i = 0; i < cases.count; i++)
        assert_int_equal(cases.items[i].work.threads, counts[i]);
    free(cases.items);
}

static void a_gpu_is_timed_on_resident_weights_and_never_on_the_cpu(void **state) {
    (void)state;
    static uint64_t pool[1024];
    static float x[256], y[8];
    tm_operands operands = {.pool = (char *)pool, .pool_bytes = sizeof pool, .x = x, .y = y};
    tunemul_context *context = open_context((tunemul_options){.backends = "cpu"});
    simulated = (simulation){.memory_bytes = 64 << 20, .largest_buffer = 16 << 20};
    add_simulated_device(context, "Card");
    const int64_t matrix = 8 * 144, room = 3 * 8 * matrix;
    tm_probe_engine *engine;
    ASSERT_OK(tm_own_engine_open(&context->tuner, "simulated", &operands, room, &engine));
    tm_work work = {.type = TUNEMUL_Q4_K,
                    .batch = 1,
                    .n = 8,
                    .k = 256,
                    .whole = {TUNEMUL_Q4_K, 8, 256},
                    .threads = context->tuner.threads.team,
                    .repeats = 5};
    void *job;
    double seconds;
    ASSERT_OK(engine->prepare(engine, &work, &job));
    assert_string_equal(work.strategy, "simulated/plain/resident");
    assert_int_equal(simulated.bytes_sent, 3 * matrix);
    ASSERT_OK(engine->run(job, &seconds));
    assert_int_equal(simulated.bytes_sent, 3 * matrix + 5 * (int64_t)sizeof x);
    simulated.failing_call = simulated.calls + 1;
    ASSERT_FAILS(engine->run(job, &seconds), TUNEMUL_UNSUPPORTED, "failed");
    engine->release(job);
    assert_int_equal(engine->spare_bytes, room);
    engine->close(engine);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(a_released_profile_reads_the_same),
        TEST(a_cut_profile_is_refused),
        TEST(running_out_of_memory_leaves_no_profile),
        TEST(each_probe_runs_alone),
        TEST(other_work_is_recorded),
        TEST(wrong_arguments_are_named),
        TEST(the_pool_is_valid_in_every_type),
        TEST(too_little_memory_is_a_reason),
        TEST(a_model_chooses_the_shapes),
        TEST(memory_is_read_on_each_count_of_threads),
        TEST(a_gpu_is_timed_on_resident_weights_and_never_on_the_cpu),
    };
    return RUN_TESTS(tests, argc, argv);
}
