// Strides, batch dimensions and empty sizes.
#include "support_strategies.h"

static const tunemul_type types[] = {TUNEMUL_F32,  TUNEMUL_F16,  TUNEMUL_Q4_0, TUNEMUL_Q8_0,
                                     TUNEMUL_Q5_1, TUNEMUL_Q4_K, TUNEMUL_Q6_K};

typedef enum arrangement {
    DENSE,
    PADDED,
    TRANSPOSED,
    BACKWARDS,
    SPREAD,
    BATCHES_INSIDE,
    ARRANGEMENTS
} arrangement;

// Extents are in the order of the strides: elements, rows and the two batch dimensions.
static tunemul_strides arrange(arrangement how, int64_t element_bytes, int64_t gap,
                               const int64_t extents[4]) {
    static const int usual[4] = {0, 1, 2, 3}, transposed[4] = {1, 0, 2, 3},
                     inside[4] = {0, 3, 2, 1};
    const int *order = how == TRANSPOSED ? transposed : how == BATCHES_INSIDE ? inside : usual;
    int64_t steps[4], step = element_bytes + (how == SPREAD ? gap : 0);
    for (int i = 0; i < 4; i++) {
        steps[order[i]] = how == BACKWARDS ? -step : step;
        step = step * extents[order[i]] + (how == PADDED ? 3 * gap : 0);
    }
    return (tunemul_strides){steps[0], steps[1], {steps[2], steps[3]}};
}

static void arrange_operands(tunemul_product *p, arrangement w, arrangement x, arrangement y) {
    const int64_t blocks = p->k / tunemul_block_values(p->type);
    p->w_strides = arrange(w, tunemul_block_bytes(p->type), 1,
                           (int64_t[]){blocks, p->n, p->w_batches[0], p->w_batches[1]});
    p->x_strides = arrange(x, 4, 4, (int64_t[]){p->k, p->m, p->batches[0], p->batches[1]});
    p->y_strides = arrange(y, 4, 4, (int64_t[]){p->n, p->m, p->batches[0], p->batches[1]});
}

static tunemul_product small_layout(tunemul_type type, int64_t m, int64_t n) {
    return dense_layout(type, m, n, tm_round_up(275, tunemul_block_values(type)));
}

// On each strategy, then through the public calls: in place, and packed.
static void check_layout(tunemul_context *context, tunemul_product layout, placement where) {
    problem problem = problem_open(layout, where);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    check_strategies(context, &problem);
    ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
    problem_check(&problem);
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
    memset(problem.w.data, 0xff, (size_t)problem.w.bytes);
    problem.product.packed = packed;
    ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
    problem_check(&problem);
    tunemul_packed_free(packed);
    problem_close(&problem);
}

static tunemul_context *open_two_threads(void) {
    return open_context((tunemul_options){.threads = 2});
}

static void each_operand_takes_any_strides(void **state) {
    (void)state;
    tunemul_context *context = open_two_threads();
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        for (arrangement how = PADDED; how <= SPREAD; how++) {
            for (int operand = 0; operand < 3; operand++) {
                tunemul_product layout = small_layout(types[i], operand == 1 ? 3 : 7, 19);
                arrange_operands(&layout, operand == 0 ? how : DENSE, operand == 1 ? how : DENSE,
                                 operand == 2 ? how : DENSE);
                check_layout(context, layout, i % 2 ? AT_START : AT_END);
            }
        }
    }
    tunemul_destroy(context);
}

static void rows_may_repeat_or_run_backwards(void **state) {
    (void)state;
    tunemul_context *context = open_two_threads();
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        for (int64_t factor = -1; factor <= 0; factor++) {
            tunemul_product layout = small_layout(types[i], 5, 18);
            layout.w_strides.row *= factor;
            layout.x_strides.row *= factor;
            layout.y_strides.row *= -1;
            check_layout(context, layout, AT_START);
        }
    }
    tunemul_destroy(context);
}

static void strides_along_a_side_of_one_are_ignored(void **state) {
    (void)state;
    tunemul_context *context = open_two_threads();
    const tunemul_strides absurd = {INT64_MAX, INT64_MIN, {INT64_MAX, -1}};
    tunemul_product layout = dense_layout(TUNEMUL_F16, 1, 1, 1);
    layout.w_strides = layout.x_strides = layout.y_strides = absurd;
    check_layout(context, layout, AT_END);
    tunemul_destroy(context);
}

static void weights_are_broadcast_over_two_batch_dimensions(void **state) {
    (void)state;
    static const int64_t counts[][4] = {{2, 3, 2, 3}, {4, 1, 2, 1}, {1, 3, 1, 1}, {4, 6, 2, 2}};
    tunemul_context *context = open_two_threads();
    tm_random random = {5};
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        for (size_t j = 0; j < TM_COUNT(counts); j++) {
            tunemul_product layout = small_layout(types[i], 1 + tm_random_below(&random, 3), 17);
            memcpy(layout.batches, counts[j], sizeof layout.batches);
            memcpy(layout.w_batches, counts[j] + 2, sizeof layout.w_batches);
            arrangement drawn[3];
            for (int operand = 0; operand < 3; operand++)
                drawn[operand] = (arrangement)tm_random_below(&random, ARRANGEMENTS);
            arrange_operands(&layout, drawn[0], drawn[1], drawn[2]);
            check_layout(context, layout, j % 2 ? AT_START : AT_END);
        }
    }
    tunemul_destroy(context);
}

static void empty_matmuls_touch_nothing(void **state) {
    (void)state;
    tunemul_context *context = open_two_threads();
    for (int side = 0; side < 4; side++) {
        tunemul_product product = dense_layout(TUNEMUL_Q4_0, 3, 5, 32);
        int64_t *const sides[] = {&product.m, &product.n, &product.batches[0], &product.batches[1]};
        *sides[side] = 0;
        size_t bytes = 1;
        ASSERT_OK(tunemul_query(context, &product, &bytes));
        assert_int_equal(bytes, 0);
        ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
    }
    tunemul_destroy(context);
}

static void a_k_of_zero_gives_zeros(void **state) {
    (void)state;
    tunemul_context *context = open_two_threads();
    tunemul_product layout = dense_layout(TUNEMUL_Q6_K, 3, 5, 0);
    layout.batches[1] = 4;
    layout.w_batches[1] = 2;
    arrange_operands(&layout, DENSE, DENSE, SPREAD);
    problem problem = problem_open(layout, AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    problem.product.w = problem.product.x = NULL;
    ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
    problem_check(&problem);
    problem_close(&problem);
    tunemul_destroy(context);
}

static void packed_weights_serve_any_batch(void **state) {
    (void)state;
    static const int64_t batches[] = {0, 1, 5, 70};
    tunemul_context *context = open_two_threads();
    for (size_t i = 0; i < TM_COUNT(types); i++) {
        for (size_t used = 1; used < TM_COUNT(batches); used++) {
            tunemul_product layout = small_layout(types[i], batches[used], 21);
            arrange_operands(&layout, DENSE, TRANSPOSED, PADDED);
            problem problem = problem_open(layout, AT_END);
            problem_solve(&problem, INDEPENDENT_ERRORS);
            for (size_t meant = 0; meant < TM_COUNT(batches); meant++) {
                tunemul_product product = small_layout(types[i], batches[meant], 21);
                product.w = problem.product.w;
                tunemul_packed *packed;
                ASSERT_OK(tunemul_pack(context, &product, &packed));
                product = problem.product;
                product.w = NULL;
                product.w_strides = (tunemul_strides){0};
                product.packed = packed;
                ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
                problem_check(&problem);
                tunemul_packed_free(packed);
            }
            problem_close(&problem);
        }
    }
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(each_operand_takes_any_strides),
        TEST(rows_may_repeat_or_run_backwards),
        TEST(strides_along_a_side_of_one_are_ignored),
        TEST(weights_are_broadcast_over_two_batch_dimensions),
        TEST(empty_matmuls_touch_nothing),
        TEST(a_k_of_zero_gives_zeros),
        TEST(packed_weights_serve_any_batch),
    };
    return RUN_TESTS(tests, argc, argv);
}
