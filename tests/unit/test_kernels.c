// Every strategy that this CPU can run, on every type, against double precision. No kernel is
// named here: a new one is tested as soon as it has its row.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "devices/cpu/driver.h"
#include "kernels/fast_types.h"
#include "support_strategies.h"
#include "support_variant.h"

static tunemul_context *context;

static bool has_own_strategy(const tm_type *type) {
    const tm_strategies *list = &context->tuner.strategies;
    for (size_t i = 0; i < list->count; i++)
        if (is_under_test(list->items[i], type->id) && serves_type(list->items[i], type))
            return true;
    return false;
}

#define FOR_EACH_TESTED_TYPE(name)                                                                 \
    FOR_EACH_TYPE (name)                                                                           \
        if (has_own_strategy(name))

// At least `values`, in whole blocks.
static int64_t length_for(const tm_type *type, int64_t values) {
    return tm_round_up(values, type->block_values);
}

static problem open_dense(const tm_type *type, int64_t m, int64_t n, int64_t k, placement where) {
    return problem_open(dense_layout(type->id, m, n, length_for(type, k)), where);
}

static void check_and_close(problem *problem, rounding errors) {
    problem_solve(problem, errors);
    check_strategies(context, problem);
    problem_close(problem);
}

static void check_size(const tm_type *type, int64_t m, int64_t n, int64_t k, placement where) {
    problem problem = open_dense(type, m, n, k, where);
    check_and_close(&problem, INDEPENDENT_ERRORS);
}

static bool runs_kernel(const tunemul_context *opened, const tm_kernel *kernel) {
    const tm_strategies *list = &opened->tuner.strategies;
    for (size_t i = 0; i < list->count; i++)
        if (tm_cpu_kernel(list->items[i]) == kernel) return true;
    return false;
}

static void every_kernel_up_to_the_ceiling_is_offered(void **state) {
    (void)state;
    tunemul_context *generic = open_context((tunemul_options){.isa = "generic"});
    for (const tm_kernel *const *kernel = tm_kernels; *kernel; kernel++) {
        const tm_isa isa = (*kernel)->isa;
        assert_int_equal(runs_kernel(context, *kernel),
                         tm_isa_includes(context->tuner.machine.isa, isa));
        assert_int_equal(runs_kernel(generic, *kernel), isa == TM_ISA_GENERIC);
    }
    FOR_EACH_TYPE (type) {
        REQUIRE(is_variant_run() || has_own_strategy(type));
        for (int64_t m = 1; m <= 100 && !is_variant_run(); m *= 10)
            check_multiply(generic, dense_layout(type->id, m, 19, 256), AT_END);
    }
    tunemul_destroy(generic);
}

// The other tests pass over what is not under test, and would pass if that were everything.
static void every_kernel_of_the_best_set_is_under_test(void **state) {
    (void)state;
    const tm_strategies *list = &context->tuner.strategies;
    const tm_isa best = context->tuner.machine.isa;
    int kernels = 0;
    for (const tm_kernel *const *kernel = tm_kernels; *kernel; kernel++) {
        const tm_kernel *own = *kernel;
        if (own->isa != best) continue;
        bool tested = false;
        FOR_EACH_TESTED_TYPE (type) {
            for (size_t i = 0; i < list->count; i++)
                tested |= tm_cpu_kernel(list->items[i]) == own &&
                          is_under_test(list->items[i], type->id) &&
                          serves_type(list->items[i], type);
        }
        if (!tested) FAIL("the %s kernel of type %d is left out", own->name, own->type);
        kernels++;
    }
    REQUIRE(kernels > 0);
}

static void ragged_batches(void **state) {
    (void)state;
    FOR_EACH_TESTED_TYPE (type) {
        for (int64_t m = 1; m <= 13; m++) check_size(type, m, 17, 288, AT_END);
    }
}

static void ragged_columns(void **state) {
    (void)state;
    static const int64_t columns[] = {1, 2, 7, 8, 9, 15, 16, 31, 33, 64, 65, 131};
    FOR_EACH_TESTED_TYPE (type) {
        for (size_t i = 0; i < TM_COUNT(columns); i++)
            check_size(type, 1 + (int64_t)i % 7, columns[i], 64, i % 3 ? AT_END : AT_START);
    }
}

static void ragged_lengths_at_every_placement(void **state) {
    (void)state;
    static const int64_t lengths[] = {1,   3,   7,   8,   9,   15,  17,  32,  33,  95,
                                      128, 129, 191, 224, 255, 257, 511, 520, 640, 800};
    FOR_EACH_TESTED_TYPE (type) {
        for (size_t i = 0; i < TM_COUNT(lengths); i++) {
            if (i > 0 && length_for(type, lengths[i]) == length_for(type, lengths[i - 1])) continue;
            for (placement where = AT_START; where < PLACEMENTS; where++)
                check_size(type, 1 + 3 * where, 16 + (int64_t)i % 3, lengths[i], where);
        }
    }
}

// Each passes a size at which some backend cuts the work into more pieces.
static void large_sides(void **state) {
    (void)state;
    FOR_EACH_TESTED_TYPE (type) {
        check_size(type, 3, 5, 8500, AT_END);
        if (is_variant_run()) continue; // the rest never reach a kernel whole
        check_size(type, 1031, 3, 1, AT_END);
        check_size(type, 2, 801, 1, AT_END);
        check_size(type, 101, 35, 256, AT_START);
    }
}

// With one activation in each row, each output is one weight: none can hide in a sum.
static void each_weight_meets_its_own_activation(void **state) {
    (void)state;
    FOR_EACH_TESTED_TYPE (type) {
        problem problem = open_dense(type, 256, 16, 256, AT_END);
        for (int64_t row = 0; row < 256; row++)
            for (int64_t i = 0; i < 256; i++)
                if (i != row) *problem_x(&problem, row, i) = 0;
        check_and_close(&problem, ALIGNED_ERRORS);
    }
}

// Rounding Gaussian values with one scale for 256 costs 0.7%; a lost bit would double that.
static void the_overall_error_is_that_of_8_bit_quantizing(void **state) {
    (void)state;
    const tm_strategies *list = &context->tuner.strategies;
    FOR_EACH_TESTED_TYPE (type) {
        problem problem = open_dense(type, 32, 32, 1024, AT_END);
        problem_solve(&problem, INDEPENDENT_ERRORS);
        for (size_t i = 0; i < list->count; i++) {
            if (!is_under_test(list->items[i], type->id) || !serves_type(list->items[i], type))
                continue;
            set_case("%s on %s", list->items[i]->name, type->name);
            run_strategy(list->items[i], &problem.product, AT_END);
            const tm_kernel *kernel = tm_cpu_kernel(list->items[i]);
            const bool rounds_to_bf16 =
                kernel && (kernel->isa == TM_ISA_AVX512BF16 || kernel->isa == TM_ISA_AMX);
            ASSERT_NEAR(problem_error(&problem), 0,
                        tm_is_quantized(type) ? 0.008
                        : rounds_to_bf16      ? 0.002
                                              : 2e-6);
        }
        problem_close(&problem);
    }
    clear_case();
}

enum { GAUSSIAN, OUTLIERS, UNIFORM, POSITIVE, POSITIVE_GAUSSIAN, NEAR_THE_PEAK, DISTRIBUTIONS };

static void draw_activations(const problem *problem, int distribution) {
    const int64_t count = problem->product.m * problem->product.k;
    float *x = problem_x(problem, 0, 0);
    tm_random random = {11};
    tm_random_activations(x, problem->product.m, problem->product.k, distribution == OUTLIERS,
                          &random);
    for (int64_t i = 0; i < count; i++) {
        const float uniform = (float)tm_random_below(&random, 1 << 20) * 0x1p-20F;
        if (distribution == UNIFORM) x[i] = 2 * uniform - 1;
        if (distribution == POSITIVE) x[i] = uniform;
        if (distribution == POSITIVE_GAUSSIAN) x[i] = fabsf(x[i]);
        if (distribution == NEAR_THE_PEAK) x[i] = -(1 + uniform);
    }
}

// ggml's plain kernels round X to 127 steps of the largest in 256 values if the weights' blocks are
// that long, and else in 32. Their products are then exact.
static double error_of_plain_quantizing(problem *problem) {
    const tunemul_product *product = &problem->product;
    const int64_t k = product->k, length = problem->type->block_values == 256 ? 256 : 32;
    float *x = allocate(product->m * k, sizeof *x), *w = allocate(k, sizeof *w);
    for (int64_t first = 0; first < product->m * k; first += length) {
        const float *given = product->x + first;
        float step = 0;
        for (int64_t i = 0; i < length; i++) step = fmaxf(step, fabsf(given[i]) / 127);
        for (int64_t i = 0; i < length; i++) x[first + i] = rintf(given[i] / step) * step;
    }
    for (int64_t column = 0; column < product->n; column++) {
        problem->type->decode(problem_block(problem, column, 0), problem->row_blocks, w);
        for (int64_t row = 0; row < product->m; row++) {
            double sum = 0;
            for (int64_t i = 0; i < k; i++) sum += (double)w[i] * x[row * k + i];
            *problem_y(problem, row, column) = (float)sum;
        }
    }
    free(x);
    free(w);
    return problem_error(problem);
}

static void no_kernel_errs_much_more_than_ggml(void **state) {
    (void)state;
    const tm_strategies *list = &context->tuner.strategies;
    FOR_EACH_TESTED_TYPE (type) {
        for (int drawn = 0; drawn < DISTRIBUTIONS && tm_is_quantized(type); drawn++) {
            problem problem = open_dense(type, 48, 96, 256, AT_END);
            draw_activations(&problem, drawn);
            problem_solve(&problem, INDEPENDENT_ERRORS);
            const double plain = error_of_plain_quantizing(&problem);
            for (size_t i = 0; i < list->count; i++) {
                const tm_strategy *strategy = list->items[i];
                if (!is_under_test(strategy, type->id) || strategy->type != type->id ||
                    !tm_cpu_kernel(strategy) || strategy->threads > 1 ||
                    !tm_strategy_accepts(strategy, &problem.product, NULL))
                    continue;
                set_case("%s on %s, distribution %d", strategy->name, type->name, drawn);
                run_strategy(strategy, &problem.product, AT_END);
                ASSERT_NEAR(problem_error(&problem) / plain, 0, 1.15);
            }
            problem_close(&problem);
        }
    }
    clear_case();
}

// Speculative decoding gives the text of plain decoding only if this holds.
static void a_row_has_the_same_bits_in_every_batch_up_to_8(void **state) {
    (void)state;
    enum { MOST = 8, N = 19 };
    FOR_EACH_TESTED_TYPE (type) {
        if (!tm_has_own_kernels(type->id, context->tuner.machine.isa)) continue;
        problem problem = open_dense(type, MOST, N, 1824, AT_END);
        tunemul_product product = problem.product;
        float alone[MOST][N];
        product.m = 1;
        for (int64_t row = 0; row < MOST; row++) {
            product.x = problem_x(&problem, row, 0);
            product.y = alone[row];
            ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
        }
        for (product = problem.product; product.m > 1; product.m--) {
            set_case("%s at batch %d", type->name, (int)product.m);
            ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
            assert_memory_equal(product.y, alone, (size_t)product.m * sizeof alone[0]);
        }
        problem_close(&problem);
    }
    clear_case();
}

static void outlier_channels(void **state) {
    (void)state;
    FOR_EACH_TESTED_TYPE (type) {
        problem problem = open_dense(type, 7, 17, 768, AT_END);
        tm_random random = {7};
        tm_random_activations(problem_x(&problem, 0, 0), 7, 768, true, &random);
        check_and_close(&problem, INDEPENDENT_ERRORS);
    }
}

static void a_nan_or_infinity_shows_in_its_row_and_no_other(void **state) {
    (void)state;
    const float poisons[] = {NAN, INFINITY, -INFINITY, -NAN};
    FOR_EACH_TESTED_TYPE (type) {
        // Every third row is hit, which reaches each place of a tile and each value of a vector.
        for (int64_t first = 0; first < 3; first++) {
            problem problem = open_dense(type, 49, 17, 291, AT_END);
            const int64_t k = problem.product.k;
            memset(problem_block(&problem, 3, 0), 0, (size_t)tm_row_bytes(type, k));
            for (int64_t row = first; row < 49; row += 3)
                *problem_x(&problem, row, row == 48 ? k - 1 : row * 37 % k) = poisons[row % 4];
            check_and_close(&problem, INDEPENDENT_ERRORS);
        }
    }
}

static void all_zero_blocks(void **state) {
    (void)state;
    enum { M = 9, N = 18, K = 768, ZERO_ROW = 4, ZERO_COLUMN = 5 };
    FOR_EACH_TESTED_TYPE (type) {
        problem problem = open_dense(type, M, N, K, AT_END);
        for (int64_t row = 0; row < N; row++)
            for (int64_t block = 0; block < problem.row_blocks; block++)
                if (row == ZERO_COLUMN || (row + block) % 3 == 0)
                    memset(problem_block(&problem, row, block), 0, (size_t)type->block_bytes);
        for (int64_t row = 0; row < M; row++)
            for (int64_t i = 0; i < K; i++)
                if (row == ZERO_ROW || (row + i / (row % 2 ? 32 : 256)) % 3 == 0)
                    *problem_x(&problem, row, i) = i % 2 ? 0.0F : -0.0F;
        problem_solve(&problem, INDEPENDENT_ERRORS);
        for (int64_t at = 0; at < M * N; at++)
            if (at / N == ZERO_ROW || at % N == ZERO_COLUMN) problem.limits[at] = 0;
        check_strategies(context, &problem);
        problem_close(&problem);
    }
}

// Gives every block the largest or the smallest scales: for f16, 65504 or subnormal ones.
static void set_extreme_scales(const problem *problem, bool largest) {
    const tm_type *type = problem->type;
    tm_random random = {3};
    for (int64_t at = 0; at < problem->w.bytes; at += type->block_bytes) {
        for (size_t i = 0; i < TM_COUNT(type->floats) && type->floats[i].exponent_bits; i++) {
            const uint32_t bits = (uint32_t)tm_random_bits(&random);
            const bool is_byte = type->floats[i].exponent_bits == 4;
            const int exponent = is_byte ? 7 : 15;
            tm_set_float_field(&type->floats[i], problem->w.data + at, bits >> 31,
                               largest ? exponent : -exponent, largest ? UINT32_MAX : bits % 4);
        }
    }
}

static void extreme_scales(void **state) {
    (void)state;
    static const float sizes[] = {1, 0x1p80F, 0x1p-80F, 0x1p-110F, 0x1p-122F, 0x1p-140F, 65504};
    FOR_EACH_TESTED_TYPE (type) {
        for (int largest = 0; largest < 2; largest++) {
            problem problem = open_dense(type, TM_COUNT(sizes), 17, 288, AT_END);
            set_extreme_scales(&problem, largest);
            for (size_t row = 0; row < TM_COUNT(sizes); row++)
                for (int64_t i = 0; i < problem.product.k; i++)
                    *problem_x(&problem, (int64_t)row, i) *= sizes[row];
            check_and_close(&problem, INDEPENDENT_ERRORS);
        }
    }
}

// Bytes that give some type its largest or smallest codes, and factors.
static const uint8_t extreme_bytes[] = {0x00, 0xff, 0x7f, 0x80, 0x0f, 0xf0};
enum { EXTREMES = sizeof extreme_bytes, FACTOR_BYTES = 18 };

// A row repeats two of those bytes. From row EXTREMES squared on it has one, and another in each
// block's last bytes, where q6_K keeps its factors.
static void set_extreme_codes(const problem *problem, int64_t row) {
    const tm_type *type = problem->type;
    const uint8_t pair[2] = {extreme_bytes[row % EXTREMES],
                             extreme_bytes[row / EXTREMES % EXTREMES]};
    for (int64_t index = 0; index < problem->row_blocks; index++) {
        uint8_t *block = problem_block(problem, row, index);
        for (int64_t i = 0; i < type->block_bytes; i++)
            block[i] =
                pair[row < EXTREMES * EXTREMES ? i % 2 : i >= type->block_bytes - FACTOR_BYTES];
        for (size_t i = 0; i < TM_COUNT(type->floats) && type->floats[i].exponent_bits; i++)
            tm_set_float_field(&type->floats[i], block, false, type->floats[i].usual_exponent, 0);
    }
}

enum {
    PERIODS = 9,
    SQUARE_ROWS = 4 * PERIODS,
    LEVEL_ROWS = 32,
    PATTERNS = SQUARE_ROWS + LEVEL_ROWS
};

// Square waves of each period, the longest being constant: alternating or one-sided, and of either
// sign. Then levels beside one peak, whose codes' sums lie just under and over the formats' limits.
static float pattern(int64_t row, int64_t i) {
    if (row >= SQUARE_ROWS) {
        const int64_t level = 60 + (row - SQUARE_ROWS) / 2;
        return (row % 2 ? -1.0F : 1.0F) * (i % 256 == 255 ? 127 : (float)level + 0.49F);
    }
    const float high = row / PERIODS % 2 ? -1.0F : 1.0F, low = row / PERIODS < 2 ? -high : 0;
    return (i % 256) >> (row % PERIODS) & 1 ? low : high;
}

static void the_worst_case_of_every_16_bit_sum(void **state) {
    (void)state;
    FOR_EACH_TESTED_TYPE (type) {
        if (!tm_is_quantized(type)) continue;
        problem problem = open_dense(type, PATTERNS, 2 * EXTREMES * EXTREMES, 256, AT_END);
        for (int64_t row = 0; row < problem.w_rows; row++) set_extreme_codes(&problem, row);
        for (int64_t row = 0; row < PATTERNS; row++)
            for (int64_t i = 0; i < 256; i++) *problem_x(&problem, row, i) = pattern(row, i);
        check_and_close(&problem, ALIGNED_ERRORS);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(every_kernel_up_to_the_ceiling_is_offered),
        TEST(every_kernel_of_the_best_set_is_under_test),
        TEST(ragged_batches),
        TEST(ragged_columns),
        TEST(ragged_lengths_at_every_placement),
        TEST(large_sides),
        TEST(each_weight_meets_its_own_activation),
        TEST(the_overall_error_is_that_of_8_bit_quantizing),
        TEST(no_kernel_errs_much_more_than_ggml),
        TEST(a_row_has_the_same_bits_in_every_batch_up_to_8),
        TEST(outlier_channels),
        TEST(a_nan_or_infinity_shows_in_its_row_and_no_other),
        TEST(all_zero_blocks),
        TEST(extreme_scales),
        TEST(the_worst_case_of_every_16_bit_sum),
    };
    clear_settings();
    // Three threads share work unevenly, and bring strategies for one and two with them.
    context = open_context(is_variant_run() ? (tunemul_options){.threads = 1, .backends = "cpu"}
                                            : (tunemul_options){.threads = 3});
    REQUIRE(context->tuner.machine.isa == detect_isa());
    const int status = RUN_TESTS(tests, argc, argv);
    tunemul_destroy(context);
    return status;
}
