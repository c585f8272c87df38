// A matmul with guarded operands and its answer in double precision. Elements are found by the
// rules of the public header, not by the library's own code.
#pragma once

#include "support.h"
#include "support_guard.h"
#include "types/synthetic.h"

// What quantizing the activations to 8 bits may cost, where the weights are quantized.
typedef enum rounding {
    INDEPENDENT_ERRORS, // of random values, which mostly cancel
    ALIGNED_ERRORS      // of patterns, where all may point the same way
} rounding;

// Rows are numbered through all the matrices of an operand.
typedef struct problem {
    tunemul_product product;
    const tm_type *type;
    placement where;
    int64_t w_rows, x_rows, row_blocks;
    guarded w, x, y;
    double *exact, *limits; // [x_rows][n]
} problem;

tunemul_product dense_layout(tunemul_type type, int64_t m, int64_t n, int64_t k);

// Takes the sizes and strides from `layout`, and fills W and X with seeded values. Gaps hold NaNs.
problem problem_open(tunemul_product layout, placement where);
void problem_close(problem *problem);

uint8_t *problem_block(const problem *problem, int64_t row, int64_t block);
float *problem_x(const problem *problem, int64_t row, int64_t i);
float *problem_y(const problem *problem, int64_t row, int64_t column);

// Needed again after any change to W or X.
void problem_solve(problem *problem, rounding errors);

// Fails unless each output is within its own limit, or is not finite where the answer is not, and
// the gaps of Y are untouched. Then erases Y.
void problem_check(const problem *problem);

// |Y - R| / |R|, of a solved problem.
double problem_error(const problem *problem);

// Opens, solves, multiplies on the context's own workspace, checks and closes.
void check_multiply(tunemul_context *context, tunemul_product layout, placement where);
