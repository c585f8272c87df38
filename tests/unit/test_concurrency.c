// Every call that the header lets run at once, at once. tests/races.sh runs it under
// ThreadSanitizer.
#include <pthread.h>
#include <stdlib.h>

#include "base/process.h"
#include "profiler/format/profile.h"
#include "support_tuning.h"
#include "types/synthetic.h"

enum { CALLERS = 8, TUNERS = 2, WORKERS = 3, MOST_ROWS = 24, N = 192, K = 256 };
static const tunemul_shape shape = {TUNEMUL_Q4_K, N, K};

static uint8_t w[N * K];
static float x[MOST_ROWS * K], expected[MOST_ROWS + 1][MOST_ROWS * N];
static tunemul_context *shared;
static tunemul_packed *shared_weights;
static tunemul_profile *profile;
static int rounds;

typedef struct caller {
    pthread_t thread;
    int index, failures;
    float *y;
} caller;

static tunemul_product product_of(int64_t m, float *y) {
    return tunemul_dense_product(shape.type, m, N, K, w, x, y);
}

static bool multiplies(tunemul_context *context, int64_t m, const tunemul_packed *packed,
                       float *y) {
    tunemul_product product = product_of(m, y);
    product.packed = packed;
    return tunemul_query(context, &product, NULL) == TUNEMUL_OK &&
           tunemul_multiply(context, &product, NULL, 0) == TUNEMUL_OK &&
           (packed || memcmp((char *)y, (char *)expected[m], (size_t)m * N * sizeof *y) == 0);
}

static bool uses_the_shared_context(int64_t m, float *y) {
    const tunemul_product product = product_of(m, y);
    tunemul_packed *packed = NULL;
    double us[TUNEMUL_STAGES];
    const bool sound =
        multiplies(shared, m, NULL, y) && multiplies(shared, m, shared_weights, y) &&
        tunemul_pack(shared, &product, &packed) == TUNEMUL_OK && multiplies(shared, m, packed, y) &&
        tunemul_gemm(shared, TUNEMUL_ROW_MAJOR, TUNEMUL_NO_TRANS, TUNEMUL_TRANS, m, N, K, 2, x, K,
                     shape.type, w, K, 1, y, N) == TUNEMUL_OK &&
        tunemul_decode(shape.type, w, K, y) == TUNEMUL_OK && tunemul_select(shared, shape, m) &&
        tunemul_estimate(shared, shape, m, NULL, us) == TUNEMUL_OK &&
        tunemul_validate_store(shared, NULL, NULL, NULL) == TUNEMUL_OK;
    tunemul_packed_free(packed);
    return sound;
}

static bool uses_the_profile(void) {
    tunemul_prediction prediction = {.struct_size = sizeof prediction};
    tunemul_profile *copy = NULL;
    tunemul_split *split = NULL;
    char *json = NULL;
    const bool sound = tunemul_predict(profile, TEST_DATA "/tiny-00001-of-00002.gguf", NULL,
                                       &prediction) == TUNEMUL_OK &&
                       tunemul_plan((const tunemul_profile *[]){profile}, 1,
                                    TEST_DATA "/tiny.ggjt.bin", NULL, &split) == TUNEMUL_OK &&
                       tunemul_profile_serialize(profile, &json) == TUNEMUL_OK &&
                       tunemul_profile_parse(json, strlen(json), &copy) == TUNEMUL_OK;
    tunemul_profile_free(copy);
    tunemul_split_free(split);
    free(json);
    return sound;
}

static bool uses_a_context_of_its_own(int index) {
    const tunemul_options options = {
        .struct_size = sizeof options, .threads = WORKERS, .store = STORE, .backends = "cpu"};
    const tunemul_probe_options probes = {.struct_size = sizeof probes,
                                          .probes = TUNEMUL_PROBE_CPU};
    tunemul_context *own;
    tunemul_profile *probed = NULL;
    const bool sound = tunemul_create(&options, &own) == TUNEMUL_OK &&
                       (index >= TUNERS ||
                        tune(own, (tunemul_shape){TUNEMUL_F32, 8, 8 + index},
                             (tunemul_tune_options){.max_batch = 1, .passes = 1}) == TUNEMUL_OK) &&
                       tunemul_probe(own, &probes, &probed) == TUNEMUL_OK;
    tunemul_profile_free(probed);
    tunemul_destroy(own);
    return sound;
}

static void *call(void *argument) {
    caller *own = argument;
    for (int round = 0; round < rounds; round++) {
        own->failures += !uses_the_shared_context(1 + (own->index + 7 * round) % MOST_ROWS, own->y);
        if (round % 4 == own->index % 4) own->failures += !uses_the_profile();
        if (round == own->index % rounds) own->failures += !uses_a_context_of_its_own(own->index);
    }
    return NULL;
}

static void prepare(void) {
    tm_random random = {1};
    tm_random_weights(tm_type_find(shape.type), w, N * K, &random);
    tm_random_activations(x, MOST_ROWS, K, false, &random);
    shared = open_context((tunemul_options){.threads = WORKERS, .store = STORE, .backends = "cpu"});
    store_times(shared, shape, NULL, 0);
    ASSERT_OK(tm_tuner_load(&shared->tuner));
    for (int64_t m = 1; m <= MOST_ROWS; m++) {
        const tunemul_product product = product_of(m, expected[m]);
        ASSERT_OK(tunemul_multiply(shared, &product, NULL, 0));
        if (m == MOST_ROWS) ASSERT_OK(tunemul_pack(shared, &product, &shared_weights));
    }
    ASSERT_OK(tm_profile_load(TEST_DATA "/profile-version-1.json", &profile));
}

static void all_calls_may_run_at_once(void **state) {
    (void)state;
    static float outputs[CALLERS][MOST_ROWS * N + K];
    // One Y for all is a caller's mistake, which shows that the sanitizer sees into the kernels.
    const bool races = tm_setting(NULL, "TUNEMUL_RACE_ON_PURPOSE") != NULL;
    rounds = long_tests() ? MOST_ROWS : 4;
    prepare();
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){.index = i, .y = outputs[races ? 0 : i]};
        REQUIRE(pthread_create(&callers[i].thread, NULL, call, &callers[i]) == 0);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i].thread, NULL);
    for (int i = 0; i < CALLERS; i++) assert_int_equal(callers[i].failures, 0);
    ASSERT_OK(tm_tuner_load(&shared->tuner));
    assert_int_equal(shared->tuner.timings.count, 1 + TUNERS);
    tunemul_profile_free(profile);
    tunemul_packed_free(shared_weights);
    tunemul_destroy(shared);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(all_calls_may_run_at_once)};
    return RUN_TESTS(tests, argc, argv);
}
