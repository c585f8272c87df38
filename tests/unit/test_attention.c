// Attention against its definition in double precision, between guard pages.
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ops/attention.h"
#include "ops/indexer.h"
#include "support.h"
#include "support_guard.h"
#include "support_variant.h"
#include "types/synthetic.h"

enum { CASES = 160, EMULATED_CASES = 24, MOST_KEYS = 600, MOST_LENGTH = 160, HIDDEN = 0xfc00 };
typedef enum masking { NO_MASK, CAUSAL, WINDOW, SCATTERED, SPARSE, MASKINGS } masking;

typedef struct problem {
    tm_attention attention;
    guarded q, k, v, out, mask, workspace;
    float sinks[64];
} problem;

// As llama.cpp's cache: the heads of one position follow each other.
static tm_head_rows open_rows(guarded *memory, tunemul_type type, int64_t length, int64_t rows,
                              int64_t heads, int64_t sequences, tm_random *random) {
    const int64_t bytes = tm_row_bytes(tm_type_find(type), length);
    const int64_t count = length * rows * heads * sequences;
    *memory = guarded_open(bytes * rows * heads * sequences, 4,
                           tm_random_below(random, 2) ? AT_END : AT_START);
    if (type == TUNEMUL_F32) tm_random_activations((float *)memory->data, 1, count, false, random);
    else tm_random_weights(tm_type_find(type), memory->data, count, random);
    return (tm_head_rows){type, memory->data, bytes * heads, bytes, bytes * heads * rows};
}

static uint16_t mask_bits(masking masking, int64_t behind, tm_random *random) {
    static const uint16_t scattered[] = {0, HIDDEN, HIDDEN, 0x3c00, 0xc000};
    if (masking == SPARSE && tm_random_below(random, 8) != 0) return HIDDEN;
    if (masking == SCATTERED || masking == SPARSE)
        return scattered[tm_random_below(random, TM_COUNT(scattered))];
    return behind < 0 || (masking == WINDOW && behind > 40) ? HIDDEN : 0;
}

static void read_row(const tm_head_rows *rows, int64_t sequence, int64_t head, int64_t row,
                     int64_t length, float *values) {
    ASSERT_OK(tunemul_decode(rows->type,
                             (char *)rows->data + sequence * rows->sequence + head * rows->head +
                                 row * rows->row,
                             length, values));
}

static void open_problem(problem *problem, tm_random *random) {
    static const tunemul_type types[] = {TUNEMUL_F16,  TUNEMUL_F16,  TUNEMUL_F16,    TUNEMUL_F32,
                                         TUNEMUL_BF16, TUNEMUL_Q8_0, TUNEMUL_Q4_0,   TUNEMUL_Q4_1,
                                         TUNEMUL_Q5_0, TUNEMUL_Q5_1, TUNEMUL_IQ4_NL, TUNEMUL_MXFP4};
    const tunemul_type k_type = types[tm_random_below(random, TM_COUNT(types))];
    const tunemul_type v_type = types[tm_random_below(random, TM_COUNT(types))];
    const int64_t step = tunemul_block_values(k_type) * tunemul_block_values(v_type) > 1 ? 32 : 8;
    tm_attention *a = &problem->attention;
    *a = (tm_attention){0};
    a->queries = 1 + tm_random_below(random, tm_random_below(random, 2) ? 3 : 45);
    a->keys = 1 + tm_random_below(random, MOST_KEYS);
    a->sequences = 1 + tm_random_below(random, 2);
    a->kv_heads = 1 + tm_random_below(random, 2);
    a->heads = a->kv_heads * (1 + tm_random_below(random, 7));
    a->key_length = step * (1 + tm_random_below(random, MOST_LENGTH / step));
    a->value_length = step * (1 + tm_random_below(random, MOST_LENGTH / step));
    a->cap = tm_random_below(random, 4) ? 0 : 5;
    a->q = open_rows(&problem->q, TUNEMUL_F32, a->key_length, a->queries, a->heads, a->sequences,
                     random);
    a->k =
        open_rows(&problem->k, k_type, a->key_length, a->keys, a->kv_heads, a->sequences, random);
    a->v =
        open_rows(&problem->v, v_type, a->value_length, a->keys, a->kv_heads, a->sequences, random);
    a->out = open_rows(&problem->out, TUNEMUL_F32, a->value_length, a->queries, a->heads,
                       a->sequences, random);
    // Scores then spread over several powers of ten, whatever the size of the keys.
    float key[MOST_LENGTH], squares = 0;
    read_row(&a->k, 0, 0, 0, a->key_length, key);
    for (int64_t i = 0; i < a->key_length; i++) squares += key[i] * key[i];
    a->scale = 3 / sqrtf(squares);

    const masking masking = (enum masking)tm_random_below(random, MASKINGS);
    a->mask = open_rows(&problem->mask, TUNEMUL_F16, a->keys, a->queries, 1, a->sequences, random);
    uint16_t *bits = a->mask.data;
    const int64_t padding = tm_random_below(random, a->keys);
    for (int64_t row = 0; row < a->queries * a->sequences; row++)
        for (int64_t i = 0; i < a->keys; i++)
            *bits++ =
                mask_bits(masking, a->keys - padding - a->queries + row % a->queries - i, random);
    if (masking == NO_MASK) a->mask.data = NULL;
    tm_random_activations(problem->sinks, 1, TM_COUNT(problem->sinks), false, random);
    a->sinks = tm_random_below(random, 3) ? NULL : problem->sinks;
}

static void close_problem(problem *problem) {
    guarded *all[] = {&problem->q,   &problem->k,    &problem->v,
                      &problem->out, &problem->mask, &problem->workspace};
    for (size_t i = 0; i < TM_COUNT(all); i++) guarded_close(all[i]);
}

static void check_row(const tm_attention *a, int64_t sequence, int64_t head, int64_t query) {
    const int64_t kv_head = head / (a->heads / a->kv_heads);
    float q[MOST_LENGTH], row[MOST_LENGTH], mask[MOST_KEYS] = {0};
    double exact[MOST_LENGTH] = {0}, largest = 0;
    double sum = a->sinks ? exp((double)a->sinks[head]) : 0;
    read_row(&a->q, sequence, head, query, a->key_length, q);
    if (a->mask.data) read_row(&a->mask, sequence, 0, query, a->keys, mask);
    for (int64_t key = 0; key < a->keys; key++) {
        double score = 0;
        read_row(&a->k, sequence, kv_head, key, a->key_length, row);
        for (int64_t i = 0; i < a->key_length; i++) score += (double)q[i] * row[i] * a->scale;
        if (a->cap != 0) score = a->cap * tanh(score / a->cap);
        const double weight = exp(score + mask[key]);
        sum += weight;
        read_row(&a->v, sequence, kv_head, key, a->value_length, row);
        for (int64_t i = 0; i < a->value_length; i++) {
            exact[i] += weight * row[i];
            if (fabsf(row[i]) > largest) largest = fabsf(row[i]); // fmax crashes GCC 12 for Arm
        }
    }
    read_row(&a->out, sequence, head, query, a->value_length, row);
    for (int64_t i = 0; i < a->value_length; i++)
        ASSERT_NEAR(row[i], sum > 0 ? exact[i] / sum : 0, 2e-5 * largest);
}

static tm_isa require_kernels(void) {
    const tm_isa isa = detect_isa();
    if (isa == TM_ISA_GENERIC) skip();
    return isa;
}

static int cases(void) { return is_variant_run() ? EMULATED_CASES : CASES; }

static void attend(problem *problem, tm_isa isa, int workers) {
    REQUIRE(tm_attention_supported(&problem->attention, isa));
    problem->workspace =
        guarded_open(tm_attention_workspace(&problem->attention, isa, workers), 64, AT_END);
    tm_attend(&problem->attention, isa, &(tm_threads){run_backwards, NULL, workers},
              problem->workspace.data);
}

static void matches_the_definition(void **state) {
    (void)state;
    static const int worker_counts[] = {1, 2, 7, 64};
    const tm_isa isa = require_kernels();
    for (int seed = 0; seed < cases(); seed++) {
        tm_random random = {(uint64_t)seed};
        problem problem;
        const tm_attention *a = &problem.attention;
        set_case("seed %d", seed);
        open_problem(&problem, &random);
        attend(&problem, isa, worker_counts[seed % 4]);
        // Every row of a small case, and a share of a large one's.
        const int64_t rows = a->sequences * a->heads * a->queries;
        for (int64_t i = rows - 1; i >= 0; i -= 1 + tm_random_below(&random, 1 + rows / 24))
            check_row(a, i / a->queries / a->heads, i / a->queries % a->heads, i % a->queries);
        close_problem(&problem);
    }
    clear_case();
}

static void a_nan_in_a_query_shows_in_its_row_alone(void **state) {
    (void)state;
    const tm_isa isa = require_kernels();
    for (int seed = 0; seed < cases() / 4; seed++) {
        tm_random random = {(uint64_t)seed};
        problem problem;
        tm_attention *a = &problem.attention;
        set_case("seed %d", seed);
        open_problem(&problem, &random);
        a->mask.data = NULL;
        *(float *)a->q.data = NAN;
        attend(&problem, isa, 1 + seed % 8);
        const float *out = a->out.data;
        for (int64_t i = 0; i < problem.out.bytes / 4; i++)
            REQUIRE((isnan(out[i]) != 0) == (i < a->value_length));
        close_problem(&problem);
    }
    clear_case();
}

static void an_infinite_value_reaches_only_the_rows_that_see_it(void **state) {
    (void)state;
    const tm_isa isa = require_kernels();
    int hidden_rows = 0;
    for (int seed = 0; seed < cases(); seed++) {
        tm_random random = {(uint64_t)seed};
        problem problem;
        const tm_attention *a = &problem.attention;
        set_case("seed %d", seed);
        open_problem(&problem, &random);
        if (a->v.type == TUNEMUL_F32) *(float *)a->v.data = INFINITY;
        else if (a->v.type == TUNEMUL_MXFP4) *(uint16_t *)a->v.data = 0x77fe; // 6 * 2^127
        else *(uint16_t *)a->v.data = a->v.type == TUNEMUL_BF16 ? 0x7f80 : 0x7c00;
        attend(&problem, isa, 1 + seed % 8);
        for (int64_t query = 0; query < a->queries && a->mask.data; query++) {
            const bool hidden = tm_load_u16((char *)a->mask.data + query * a->mask.row) == HIDDEN;
            REQUIRE((isfinite(*(float *)((char *)a->out.data + query * a->out.row)) != 0) ==
                    hidden);
            hidden_rows += hidden;
        }
        close_problem(&problem);
    }
    clear_case();
    REQUIRE(hidden_rows > 0);
}

static void any_number_of_workers_gives_the_same_bits(void **state) {
    (void)state;
    const tm_isa isa = require_kernels();
    for (int seed = 0; seed < cases() / 4; seed++) {
        problem problems[2];
        set_case("seed %d", seed);
        for (int i = 0; i < 2; i++) {
            open_problem(&problems[i], &(tm_random){(uint64_t)seed});
            attend(&problems[i], isa, i ? 2 + seed * 7 % 63 : 1);
        }
        REQUIRE(memcmp(problems[0].out.data, problems[1].out.data, (size_t)problems[0].out.bytes) ==
                0);
        for (int i = 0; i < 2; i++) close_problem(&problems[i]);
    }
    clear_case();
}

static tm_head_rows dense_rows(tunemul_type type, void *data, int64_t row_bytes,
                               int64_t head_bytes) {
    return (tm_head_rows){type, data, row_bytes, head_bytes, 0};
}

static void run_alone(const tm_job *job) {
    tm_schedule *schedule = tm_schedule_new(1);
    REQUIRE(schedule);
    tm_schedule_add(schedule, job);
    int64_t bytes;
    REQUIRE(tm_schedule_finish(schedule, &bytes) == TUNEMUL_OK);
    void *workspace = tm_allocate(bytes);
    REQUIRE(workspace);
    tm_schedule_start(schedule, workspace, NULL);
    tm_phase_run(tm_schedule_next(schedule, NULL), 0, 1);
    tm_release(workspace);
    tm_schedule_free(schedule);
}

static void the_indexer_chooses_the_keys_of_the_highest_scores(void **state) {
    (void)state;
    enum { TOKENS = 3, HEADS = 37, KEYS = 301, LENGTH = 24, WANTED = 100, ONE = 0x3c00 };
    static float q[TOKENS][HEADS][LENGTH], k[KEYS][LENGTH], weights[TOKENS][HEADS],
        out[TOKENS][KEYS];
    static uint16_t mask[TOKENS][KEYS];
    const tm_isa isa = require_kernels();
    tm_random random = {1};
    tm_random_activations(&q[0][0][0], TOKENS * HEADS, LENGTH, false, &random);
    tm_random_activations(&k[0][0], KEYS, LENGTH, false, &random);
    tm_random_activations(&weights[0][0], TOKENS, HEADS, false, &random);
    for (int token = 0; token < TOKENS; token++)
        for (int key = 0; key < KEYS; key++) // the first token sees fewer than are wanted
            mask[token][key] = key > 50 + 130 * token || key % 17 == 9 ? HIDDEN : key % 5 ? 0 : ONE;
    tm_indexer indexer = {TOKENS,
                          HEADS,
                          KEYS,
                          LENGTH,
                          1,
                          .q = dense_rows(TUNEMUL_F32, q, sizeof q[0], sizeof q[0][0]),
                          .k = dense_rows(TUNEMUL_F32, k, sizeof k[0], 0),
                          .weights = dense_rows(TUNEMUL_F32, weights, sizeof weights[0], 0),
                          .mask = dense_rows(TUNEMUL_F16, mask, sizeof mask[0], 0),
                          .out = dense_rows(TUNEMUL_F32, out, sizeof out[0], 0)};
    REQUIRE(tm_indexer_supported(&indexer, isa));
    const tm_job job = tm_indexer_job(&indexer, isa, 1);
    run_alone(&job);
    for (int token = 0; token < TOKENS; token++) {
        int32_t chosen[WANTED];
        tm_choose_best_keys(&(tm_best_keys){KEYS, WANTED},
                            (char *[]){(char *)chosen, (char *)out[token]});
        for (int key = 0, taken = 0; key < KEYS; key++) {
            double score = mask[token][key] == ONE;
            for (int head = 0; head < HEADS; head++) {
                double dot = 0;
                for (int i = 0; i < LENGTH; i++) dot += (double)q[token][head][i] * k[key][i];
                score += fmax(dot, 0) * weights[token][head];
            }
            const float own = out[token][key];
            if (mask[token][key] == HIDDEN) REQUIRE(own == -INFINITY);
            else ASSERT_NEAR(own, score, 1e-3);
            int ahead = 0;
            for (int other = 0; other < KEYS; other++)
                ahead += out[token][other] > own || (out[token][other] == own && other < key);
            if (ahead < WANTED) REQUIRE(chosen[taken++] == key);
        }
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(matches_the_definition),
                                       TEST(any_number_of_workers_gives_the_same_bits),
                                       TEST(the_indexer_chooses_the_keys_of_the_highest_scores),
                                       TEST(a_nan_in_a_query_shows_in_its_row_alone),
                                       TEST(an_infinite_value_reaches_only_the_rows_that_see_it)};
    return RUN_TESTS(tests, argc, argv);
}
