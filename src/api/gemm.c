// GEMM as matmuls: op(A) is X, op(B) transposed is W, and each order is a choice of strides.
#include <inttypes.h>

#include "api/context.h"

// Columns of C in each matmul, where a buffer is needed. A whole number of any type's blocks.
enum { SLAB_COLUMNS = 4 * TM_MAX_BLOCK_VALUES };

typedef struct gemm {
    tunemul_product product; // Y is C
    const tm_type *type;
    float alpha, beta;
    // B's blocks run along N, so slabs of it are decoded, and `product` describes it as F32.
    bool decodes_b;
    int64_t b_line_bytes;
    // The slab at hand.
    int64_t first_column, columns;
    float *decoded, *outputs; // each NULL if not needed
} gemm;

// For an operand of `rows` x `length`, where `along_rows` says that a row's values are consecutive.
static tunemul_status find_strides(const char *name, const tm_type *type, bool along_rows,
                                   int64_t rows, int64_t length, int64_t leading,
                                   tunemul_strides *strides) {
    const int64_t needed = along_rows ? length : rows;
    if (leading < needed)
        return TM_FAIL(TUNEMUL_INVALID, "%s is %" PRId64 ", and must be at least %" PRId64, name,
                       leading, needed);
    TM_TRY(tm_type_check_length(type, leading, name));
    const int64_t line = tm_row_bytes(type, leading);
    *strides = along_rows ? (tunemul_strides){.element = type->block_bytes, .row = line}
                          : (tunemul_strides){.element = line, .row = type->block_bytes};
    return TUNEMUL_OK;
}

static void decode_slab(void *argument, int worker, int workers) {
    const gemm *gemm = argument;
    const char *first =
        (const char *)gemm->product.w + tm_row_bytes(gemm->type, gemm->first_column);
    for (int64_t line = worker; line < gemm->product.k; line += workers)
        gemm->type->decode(first + line * gemm->b_line_bytes,
                           gemm->columns / gemm->type->block_values,
                           gemm->decoded + line * gemm->columns);
}

// As in BLAS, C is not read when beta is 0.
static void update_slab(void *argument, int worker, int workers) {
    const gemm *gemm = argument;
    const tunemul_product *product = &gemm->product;
    for (int64_t row = product->m * worker / workers; row < product->m * (worker + 1) / workers;
         row++) {
        char *c_row = tm_product_y(product, 0, row);
        for (int64_t i = 0; i < gemm->columns; i++) {
            float *c = (float *)(c_row + (gemm->first_column + i) * product->y_strides.element);
            const float kept = gemm->beta == 0 ? 0 : gemm->beta * *c;
            *c = gemm->outputs ? gemm->alpha * gemm->outputs[row * gemm->columns + i] + kept : kept;
        }
    }
}

static void share(const tunemul_context *context, tunemul_task task, gemm *gemm, int64_t rows) {
    const tm_threads *threads = &context->tuner.threads;
    const int64_t workers = tm_clamp(rows * gemm->columns >> 14, 1, threads->team);
    tm_parallel_for(threads, (int)workers, task, gemm);
}

static tunemul_status run_slab(tunemul_context *context, gemm *gemm) {
    tunemul_product slab = gemm->product;
    const int64_t line = gemm->columns * (int64_t)sizeof(float);
    slab.n = gemm->columns;
    slab.y = gemm->outputs;
    slab.y_strides = (tunemul_strides){.element = sizeof(float), .row = line};
    if (gemm->decodes_b) {
        share(context, decode_slab, gemm, slab.k);
        slab.w = gemm->decoded;
        slab.w_strides = (tunemul_strides){.element = line, .row = sizeof(float)};
    } else {
        slab.w = tm_product_w(&gemm->product, 0, gemm->first_column);
    }
    TM_TRY(tunemul_multiply(context, &slab, NULL, 0));
    share(context, update_slab, gemm, slab.m);
    return TUNEMUL_OK;
}

static tunemul_status run_buffered(tunemul_context *context, gemm *gemm) {
    const tunemul_product *product = &gemm->product;
    // Whole, the matmul keeps the shape that it may have been tuned for.
    const int64_t width = gemm->decodes_b ? tm_min(product->n, SLAB_COLUMNS) : product->n;
    const int64_t rows = product->m + (gemm->decodes_b ? product->k : 0);
    tm_workspace *buffer =
        tm_workspace_borrow(&context->gemm_buffers, tm_mul(tm_mul(rows, width), sizeof(float)));
    if (!buffer) return TUNEMUL_NO_MEMORY;
    gemm->outputs = (float *)buffer->data;
    gemm->decoded = gemm->decodes_b ? gemm->outputs + product->m * width : NULL;
    tunemul_status status = TUNEMUL_OK;
    for (; gemm->first_column < product->n && status == TUNEMUL_OK; gemm->first_column += width) {
        gemm->columns = tm_min(width, product->n - gemm->first_column);
        status = run_slab(context, gemm);
    }
    tm_workspace_return(&context->gemm_buffers, buffer);
    return status;
}

static tunemul_status run_gemm(tunemul_context *context, gemm *gemm) {
    tunemul_product *product = &gemm->product;
    TM_TRY(tm_product_check(product));
    if (product->m == 0 || product->n == 0) return TUNEMUL_OK;
    if (gemm->alpha == 0) product->k = 0; // as in BLAS, A and B are then not read
    TM_TRY(tm_product_check_pointers(product));
    if (product->k == 0) {
        gemm->columns = product->n;
        share(context, update_slab, gemm, product->m);
        return TUNEMUL_OK;
    }
    if (gemm->alpha == 1 && gemm->beta == 0 && !gemm->decodes_b)
        return tunemul_multiply(context, product, NULL, 0);
    return run_buffered(context, gemm);
}

static tunemul_status is_transposed(tunemul_transpose transpose, bool *transposed) {
    enum { CONJUGATE = 113 }; // CBLAS's third value, the same as a transpose for real numbers
    *transposed = transpose != TUNEMUL_NO_TRANS;
    if (transpose >= TUNEMUL_NO_TRANS && (int)transpose <= CONJUGATE) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "%d is not a tunemul_transpose", (int)transpose);
}

tunemul_status tunemul_gemm(tunemul_context *context, tunemul_order order,
                            tunemul_transpose transpose_a, tunemul_transpose transpose_b, int64_t m,
                            int64_t n, int64_t k, float alpha, const float *a, int64_t lda,
                            tunemul_type b_type, const void *b, int64_t ldb, float beta, float *c,
                            int64_t ldc) {
    TM_TRY(tm_require_context(context));
    if (order != TUNEMUL_ROW_MAJOR && order != TUNEMUL_COL_MAJOR)
        return TM_FAIL(TUNEMUL_INVALID, "%d is not a tunemul_order", (int)order);
    const bool row_major = order == TUNEMUL_ROW_MAJOR;
    bool a_transposed, b_transposed;
    TM_TRY(is_transposed(transpose_a, &a_transposed));
    TM_TRY(is_transposed(transpose_b, &b_transposed));

    gemm gemm = {
        .product = tunemul_dense_product(b_type, m, n, k, b, a, c), .alpha = alpha, .beta = beta};
    tunemul_product *product = &gemm.product;
    const tm_type *f32 = tm_type_find(TUNEMUL_F32);
    const bool b_along_k = row_major == b_transposed;
    TM_TRY(tm_type_require(b_type, &gemm.type));
    TM_TRY(tm_type_check_length(gemm.type, b_along_k ? k : n, b_along_k ? "K" : "N"));
    TM_TRY(find_strides("lda", f32, row_major != a_transposed, m, k, lda, &product->x_strides));
    TM_TRY(find_strides("ldb", gemm.type, b_along_k, n, k, ldb, &product->w_strides));
    TM_TRY(find_strides("ldc", f32, row_major, m, n, ldc, &product->y_strides));
    gemm.decodes_b = !b_along_k && tm_is_quantized(gemm.type);
    gemm.b_line_bytes = product->w_strides.element;
    if (gemm.decodes_b) product->type = TUNEMUL_F32;
    return run_gemm(context, &gemm);
}
