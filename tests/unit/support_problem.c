#include "support_problem.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "machine/features.h"

enum { UNIT = TM_MAX_BLOCK_VALUES };

// In steps of a unit's largest magnitude: ordinary rounding has 127, and a quad at least 31.
static const double usual_steps = 127, fewest_steps = 31, deviations = 6.5;

tunemul_product dense_layout(tunemul_type type, int64_t m, int64_t n, int64_t k) {
    return tunemul_dense_product(type, m, n, k, NULL, NULL, NULL);
}

// Returns the address of the first element, which negative strides move from the buffer's start.
static char *open_operand(guarded *buffer, const tunemul_strides *strides, const int64_t extents[4],
                          int64_t element_bytes, int64_t alignment, placement where) {
    const int64_t steps[4] = {strides->element, strides->row, strides->batch[0], strides->batch[1]};
    int64_t lowest = 0, highest = 0;
    bool empty = false;
    for (int i = 0; i < 4; i++) {
        empty |= extents[i] == 0;
        *(steps[i] < 0 ? &lowest : &highest) += steps[i] * tm_max(extents[i] - 1, 0);
    }
    *buffer = guarded_open(empty ? 0 : highest - lowest + element_bytes, alignment, where);
    return buffer->data - (empty ? 0 : lowest);
}

static int64_t offset(const tunemul_strides *strides, int64_t rows, int64_t first_batches,
                      int64_t row, int64_t element) {
    const int64_t matrix = row / rows;
    return element * strides->element + row % rows * strides->row +
           matrix % first_batches * strides->batch[0] + matrix / first_batches * strides->batch[1];
}

uint8_t *problem_block(const problem *problem, int64_t row, int64_t block) {
    const tunemul_product *p = &problem->product;
    return (uint8_t *)p->w + offset(&p->w_strides, p->n, p->w_batches[0], row, block);
}

float *problem_x(const problem *problem, int64_t row, int64_t i) {
    const tunemul_product *p = &problem->product;
    return (float *)((char *)p->x + offset(&p->x_strides, p->m, p->batches[0], row, i));
}

float *problem_y(const problem *problem, int64_t row, int64_t column) {
    const tunemul_product *p = &problem->product;
    return (float *)((char *)p->y + offset(&p->y_strides, p->m, p->batches[0], row, column));
}

problem problem_open(tunemul_product layout, placement where) {
    const tm_type *type = tm_type_find(layout.type);
    const int64_t *batches = layout.batches, *w_batches = layout.w_batches;
    problem opened = {.product = layout,
                      .type = type,
                      .where = where,
                      .w_rows = layout.n * w_batches[0] * w_batches[1],
                      .x_rows = layout.m * batches[0] * batches[1],
                      .row_blocks = layout.k / type->block_values};
    const int64_t w[4] = {opened.row_blocks, layout.n, w_batches[0], w_batches[1]};
    const int64_t x[4] = {layout.k, layout.m, batches[0], batches[1]};
    const int64_t y[4] = {layout.n, layout.m, batches[0], batches[1]};
    opened.product.w = open_operand(&opened.w, &layout.w_strides, w, type->block_bytes, 1, where);
    opened.product.x = (float *)open_operand(&opened.x, &layout.x_strides, x, 4, 4, where);
    opened.product.y = (float *)open_operand(&opened.y, &layout.y_strides, y, 4, 4, where);
    opened.exact = allocate(opened.x_rows * layout.n, sizeof(double));
    opened.limits = allocate(opened.x_rows * layout.n, sizeof(double));

    tm_random random = {(uint64_t)(((layout.m * 4099 + layout.n) * 4099 + layout.k) * 4 + where)};
    for (int64_t row = 0; row < opened.w_rows; row++)
        for (int64_t block = 0; block < opened.row_blocks; block++)
            tm_random_weights(type, problem_block(&opened, row, block), type->block_values,
                              &random);
    for (int64_t row = 0; row < opened.x_rows; row++)
        for (int64_t i = 0; i < layout.k; i++)
            *problem_x(&opened, row, i) = tm_random_normal(&random);
    return opened;
}

void problem_close(problem *problem) {
    guarded_close(&problem->w);
    guarded_close(&problem->x);
    guarded_close(&problem->y);
    free(problem->exact);
    free(problem->limits);
}

// A row of X, with what each value's rounding is relative to: 0 for a value that is exact.
typedef struct activations {
    double *values, *ranges;
    double magnitudes;
    int64_t first, end; // only zeros lie outside
} activations;

static void read_activations(const problem *problem, int64_t row, activations *x) {
    const int64_t k = problem->product.k;
    x->magnitudes = 0;
    for (int64_t first = 0; first < k; first += UNIT) {
        const int64_t end = tm_min(k, first + UNIT);
        double largest = 0x1p-118; // smaller units are rounded as if they were this large
        for (int64_t i = first; i < end; i++) {
            x->values[i] = *problem_x(problem, row, i);
            x->magnitudes += fabs(x->values[i]);
            if (fabs(x->values[i]) > largest) largest = fabs(x->values[i]);
        }
        for (int64_t i = first; i < end; i++)
            x->ranges[i] = x->values[i] == 0                   ? 0
                           : tm_is_quantized(problem->type)    ? largest
                           : problem->type->id == TUNEMUL_BF16 ? fmax(fabs(x->values[i]), 0x1p-118)
                                                               : 0;
    }
    for (x->first = 0; x->first < k && x->values[x->first] == 0;) x->first++;
    for (x->end = k; x->end > x->first && x->values[x->end - 1] == 0;) x->end--;
}

// Under emulation this takes longer than the kernels, so it sums no more than it needs.
static double dot(const float *w, const activations *x, rounding errors, double *rounding_limit) {
    double sum = 0, ranges = 0;
    if (errors == ALIGNED_ERRORS) {
#pragma omp simd reduction(+ : sum, ranges)
        for (int64_t i = x->first; i < x->end; i++) {
            sum += w[i] * x->values[i];
            ranges += fabs(w[i] * x->ranges[i]);
        }
        *rounding_limit = ranges / fewest_steps / 2;
        return sum;
    }
#pragma omp simd reduction(+ : sum, ranges)
    for (int64_t i = x->first; i < x->end; i++) {
        sum += w[i] * x->values[i];
        ranges += w[i] * x->ranges[i] * (w[i] * x->ranges[i]);
    }
    *rounding_limit = deviations * sqrt(ranges / 12) / usual_steps;
    return sum;
}

static int64_t first_weight_row(const tunemul_product *p, int64_t x_row) {
    const int64_t matrix = x_row / p->m;
    const int64_t inner = matrix % p->batches[0] / (p->batches[0] / p->w_batches[0]);
    const int64_t outer = matrix / p->batches[0] / (p->batches[1] / p->w_batches[1]);
    return (outer * p->w_batches[0] + inner) * p->n;
}

void problem_solve(problem *problem, rounding errors) {
    const int64_t n = problem->product.n, k = problem->product.k;
    float *w = allocate(problem->w_rows * k, sizeof *w);
    for (int64_t row = 0; row < problem->w_rows; row++)
        for (int64_t block = 0; block < problem->row_blocks; block++)
            problem->type->decode(problem_block(problem, row, block), 1,
                                  w + row * k + block * problem->type->block_values);
    float largest_weight = 0;
    for (int64_t i = 0; i < problem->w_rows * k; i++)
        if (fabsf(w[i]) > largest_weight) largest_weight = fabsf(w[i]);

    // bf16 multiplies take every subnormal matmul for zero.
    const bool may_be_bf16 = problem->type->id == TUNEMUL_BF16 || tm_cpu_has_extension(TM_ISA_AMX);
    const double underflows = may_be_bf16 ? (double)k : 1;
    activations x = {.values = allocate(k, sizeof(double)), .ranges = allocate(k, sizeof(double))};
    for (int64_t row = 0; row < problem->x_rows; row++) {
        read_activations(problem, row, &x);
        const float *matrix = w + first_weight_row(&problem->product, row) * k;
        // Kernels add a bias to the codes and take it off in F32, so even a weight of 0 errs. A
        // long sum of equal terms errs more than one whose terms cancel.
        const double roundings = errors == ALIGNED_ERRORS ? 64 : 4;
        const double float_limit = roundings * FLT_EPSILON * largest_weight * x.magnitudes;
        for (int64_t at = row * n, column = 0; column < n; at++, column++) {
            problem->exact[at] = dot(matrix + column * k, &x, errors, &problem->limits[at]);
            problem->limits[at] += float_limit + underflows * FLT_MIN;
        }
    }
    free(x.values);
    free(x.ranges);
    free(w);
}

void problem_check(const problem *problem) {
    const int64_t n = problem->product.n;
    for (int64_t row = 0; row < problem->x_rows; row++) {
        char *y = (char *)problem_y(problem, row, 0);
        for (int64_t column = 0; column < n; column++) {
            float *got = (float *)(y + column * problem->product.y_strides.element);
            const double exact = problem->exact[row * n + column];
            const double limit = problem->limits[row * n + column];
            if (isfinite(exact) ? !(fabs(*got - exact) <= limit) : isfinite(*got))
                FAIL("Y[%" PRId64 "][%" PRId64 "] is %.9g, not within %.3g of %.9g", row, column,
                     *got, limit, exact);
            memset(got, 0xff, sizeof *got);
        }
    }
    for (int64_t at = 0; at < problem->y.bytes; at += 4)
        if (tm_load_u32(problem->y.data + at) != UINT32_MAX)
            FAIL("a gap in Y was written, at byte %" PRId64, at);
}

double problem_error(const problem *problem) {
    const int64_t n = problem->product.n;
    double error = 0, norm = 0;
    for (int64_t at = 0; at < problem->x_rows * n; at++) {
        const double exact = problem->exact[at], off = *problem_y(problem, at / n, at % n) - exact;
        error += off * off;
        norm += exact * exact;
    }
    return sqrt(error / norm);
}

void check_multiply(tunemul_context *context, tunemul_product layout, placement where) {
    problem problem = problem_open(layout, where);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    ASSERT_OK(tunemul_multiply(context, &problem.product, NULL, 0));
    problem_check(&problem);
    problem_close(&problem);
}
