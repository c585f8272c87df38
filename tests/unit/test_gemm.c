// The GEMM entry point against the definition in BLAS.
#include <math.h>
#include <stdlib.h>

#include "support_problem.h"

#define ROWS TUNEMUL_ROW_MAJOR
#define PLAIN TUNEMUL_NO_TRANS

// A matrix as it is stored: lines of consecutive values, `leading` values apart.
typedef struct matrix {
    guarded memory;
    float *values; // decoded
    int64_t leading, count;
    bool lines_are_rows; // of the operand, after any transposing
} matrix;

typedef struct call {
    tunemul_order order;
    tunemul_transpose transpose_a, transpose_b;
    int64_t m, n, k;
    float alpha, beta;
    tunemul_type type;
    int64_t padding; // blocks after each line
} call;

static matrix open_matrix(const call *call, tunemul_type id, bool transposed, int64_t rows,
                          int64_t columns, tm_random *random) {
    const tm_type *type = tm_type_find(id);
    matrix opened = {.lines_are_rows = (call->order == TUNEMUL_ROW_MAJOR) != transposed};
    const int64_t length = opened.lines_are_rows ? columns : rows;
    opened.leading = length + call->padding * type->block_values;
    opened.count = ((opened.lines_are_rows ? rows : columns) - 1) * opened.leading + length;
    opened.memory = guarded_open(tm_row_bytes(type, opened.count), 1, AT_END);
    opened.values = allocate(opened.count, sizeof(float));
    tm_random_weights(type, opened.memory.data, opened.count, random);
    ASSERT_OK(tunemul_decode(id, opened.memory.data, opened.count, opened.values));
    return opened;
}

static void close_matrix(matrix *matrix) {
    guarded_close(&matrix->memory);
    free(matrix->values);
}

static int64_t place(const matrix *matrix, int64_t row, int64_t column) {
    return matrix->lines_are_rows ? row * matrix->leading + column : column * matrix->leading + row;
}

// Checks an output and puts back its old value, so that only a stray write remains afterwards.
static void check_output(const call *call, const matrix *a, const matrix *b, const matrix *c,
                         int64_t row, int64_t column) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < call->k; i++) {
        const double term = (double)a->values[place(a, row, i)] * b->values[place(b, i, column)];
        sum += term;
        squares += term * term;
    }
    const int64_t at = place(c, row, column);
    float *got = (float *)c->memory.data + at;
    const double kept = call->beta == 0 ? 0 : (double)call->beta * c->values[at];
    const double share = tunemul_block_values(call->type) > 1 ? 0.03 : 1e-5;
    ASSERT_NEAR(*got, call->alpha * sum + kept,
                share * fabsf(call->alpha) * sqrt(squares) + 1e-6 * fabs(kept));
    *got = c->values[at];
}

static void check_gemm(tunemul_context *context, call call) {
    set_case("%s, order %d, transposes %d and %d, alpha %g, beta %g", tunemul_type_name(call.type),
             call.order, call.transpose_a, call.transpose_b, call.alpha, call.beta);
    tm_random random = {11};
    matrix a = open_matrix(&call, TUNEMUL_F32, call.transpose_a != PLAIN, call.m, call.k, &random);
    matrix b = open_matrix(&call, call.type, call.transpose_b != PLAIN, call.k, call.n, &random);
    matrix c = open_matrix(&call, TUNEMUL_F32, false, call.m, call.n, &random);
    if (call.beta == 0) {
        memset(c.memory.data, 0xff, (size_t)c.memory.bytes);
        memset(c.values, 0xff, (size_t)c.memory.bytes);
    }
    ASSERT_OK(tunemul_gemm(context, call.order, call.transpose_a, call.transpose_b, call.m, call.n,
                           call.k, call.alpha, (float *)a.memory.data, a.leading, call.type,
                           b.memory.data, b.leading, call.beta, (float *)c.memory.data, c.leading));
    for (int64_t row = 0; row < call.m; row++)
        for (int64_t column = 0; column < call.n; column++)
            check_output(&call, &a, &b, &c, row, column);
    assert_memory_equal(c.memory.data, c.values, (size_t)c.memory.bytes);
    close_matrix(&a);
    close_matrix(&b);
    close_matrix(&c);
    clear_case();
}

// The bits of `form` choose the order and the two transposes. B's contiguous side gets `along`.
static call call_of_form(int form, tunemul_type type, int64_t m, int64_t along, int64_t across) {
    const bool column_major = form & 1, b_transposed = form & 4;
    const bool along_k = column_major != b_transposed;
    return (call){.order = column_major ? TUNEMUL_COL_MAJOR : TUNEMUL_ROW_MAJOR,
                  .transpose_a = form & 2 ? TUNEMUL_TRANS : PLAIN,
                  .transpose_b = b_transposed ? TUNEMUL_TRANS : PLAIN,
                  .m = m,
                  .n = along_k ? across : along,
                  .k = along_k ? along : across,
                  .alpha = 1,
                  .type = type};
}

static void every_order_transpose_alpha_and_beta(void **state) {
    (void)state;
    static const tunemul_type types[] = {TUNEMUL_F32, TUNEMUL_F16, TUNEMUL_Q4_0, TUNEMUL_Q6_K};
    static const float factors[][2] = {{1, 0}, {1, 1}, {-2.5F, 0}, {0.5F, -3}, {0, 2}, {0, 0}};
    static const char *const backends[] = {"cpu", "blas"};
    tunemul_context *all = open_context((tunemul_options){0});
    for (size_t i = 0; i < TM_COUNT(backends) && has_backend(all, backends[i]); i++) {
        tunemul_context *context =
            open_context((tunemul_options){.threads = 2, .backends = backends[i]});
        for (size_t j = 0; j < TM_COUNT(types) * TM_COUNT(factors); j++) {
            const tunemul_type type = types[j / TM_COUNT(factors)];
            for (int form = 0; form < 8; form++) {
                call call = call_of_form(form, type, j % 5 < 2 ? 2 : 7,
                                         tm_round_up(45, tunemul_block_values(type)), 19);
                call.alpha = factors[j % TM_COUNT(factors)][0];
                call.beta = factors[j % TM_COUNT(factors)][1];
                call.padding = (int64_t)(i + j) % 3;
                check_gemm(context, call);
            }
        }
        tunemul_destroy(context);
    }
    tunemul_destroy(all);
}

// Large enough for several slabs of B, and for decoding and updating to be shared.
static void large_sides_on_several_threads(void **state) {
    (void)state;
    tunemul_context *context = open_context((tunemul_options){.threads = 3});
    for (int form = 0; form < 8; form += 3) {
        call call = call_of_form(form, TUNEMUL_Q8_0, 50, 1056, 49);
        call.beta = 1;
        check_gemm(context, call);
    }
    call call = call_of_form(0, TUNEMUL_F16, 3, 40, 9);
    call.transpose_a = call.transpose_b = (tunemul_transpose)113; // CBLAS's conjugate transpose
    check_gemm(context, call);
    tunemul_destroy(context);
}

static void operands_that_do_not_count_are_not_read(void **state) {
    (void)state;
    tunemul_context *context = open_context((tunemul_options){0});
    float c[2] = {1, 2};
    ASSERT_OK(tunemul_gemm(context, ROWS, PLAIN, PLAIN, 1, 2, 3, 0, NULL, 3, TUNEMUL_F32, NULL, 2,
                           2, c, 2));
    ASSERT_OK(tunemul_gemm(context, ROWS, PLAIN, PLAIN, 1, 2, 0, NAN, NULL, 1, TUNEMUL_F32, NULL, 2,
                           3, c, 2));
    assert_true(c[0] == 6 && c[1] == 12);
    ASSERT_OK(tunemul_gemm(context, ROWS, PLAIN, PLAIN, 0, 32, 3, 1, NULL, 3, TUNEMUL_Q4_0, NULL,
                           32, 1, NULL, 32));
    tunemul_destroy(context);
}

static void bad_arguments_are_named(void **state) {
    (void)state;
    static const struct {
        int order, transpose_b;
        int64_t m, n, k, lda, ldb, ldc;
        const char *cause;
    } cases[] = {
        {0, PLAIN, 2, 32, 3, 3, 32, 32, "tunemul_order"},
        {ROWS, 114, 2, 32, 3, 3, 32, 32, "tunemul_transpose"},
        {ROWS, PLAIN, -2, 32, 3, 3, 32, 32, "negative"},
        {ROWS, PLAIN, 2, -32, 3, 3, 32, 32, "negative"},
        {ROWS, PLAIN, 2, 32, -3, 3, 32, 32, "negative"},
        {ROWS, PLAIN, 2, 31, 3, 3, 32, 32, "N is 31"},
        {ROWS, TUNEMUL_TRANS, 2, 32, 3, 3, 32, 32, "K is 3"},
        {ROWS, PLAIN, 2, 32, 3, 2, 32, 32, "lda is 2"},
        {ROWS, PLAIN, 2, 32, 3, 3, 0, 32, "ldb is 0"},
        {ROWS, PLAIN, 2, 32, 3, 3, 40, 32, "ldb is 40"},
        {ROWS, PLAIN, 2, 32, 3, 3, 32, 31, "ldc is 31"},
        {ROWS, PLAIN, 2, 32, 3, INT64_MAX / 2, 32, 32, "too large"},
        {ROWS, PLAIN, 2, 32, 3, 3, 32, 32, "NULL"},
    };
    tunemul_context *context = open_context((tunemul_options){0});
    for (size_t i = 0; i < TM_COUNT(cases); i++)
        ASSERT_FAILS(tunemul_gemm(context, (tunemul_order)cases[i].order, PLAIN,
                                  (tunemul_transpose)cases[i].transpose_b, cases[i].m, cases[i].n,
                                  cases[i].k, 1, NULL, cases[i].lda, TUNEMUL_Q4_0, NULL,
                                  cases[i].ldb, 0, NULL, cases[i].ldc),
                     TUNEMUL_INVALID, cases[i].cause);
    ASSERT_FAILS(
        tunemul_gemm(context, ROWS, PLAIN, PLAIN, 1, 1, 1, 1, NULL, 1, 99, NULL, 1, 0, NULL, 1),
        TUNEMUL_UNSUPPORTED, "99");
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(every_order_transpose_alpha_and_beta),
        TEST(large_sides_on_several_threads),
        TEST(operands_that_do_not_count_are_not_read),
        TEST(bad_arguments_are_named),
    };
    return RUN_TESTS(tests, argc, argv);
}
