// Whether a caller's matmul keeps the header's rules.
#include <inttypes.h>
#include <stdlib.h>

#include "backends/product.h"
#include "base/size.h"

// Leaves room for the constant factors of workspace sizes, and is beyond any real memory.
#define MOST_BYTES (INT64_C(1) << 52)

// Whether some steps along one dimension cover the same distance as some along another.
static bool dimensions_meet(int64_t a, int64_t a_extent, int64_t b, int64_t b_extent) {
    if (a * a_extent <= b || b * b_extent <= a) return false; // one fits in a step of the other
    int64_t divisor = a;
    for (int64_t rest = b; rest != 0;) {
        const int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return b / divisor < a_extent && a / divisor < b_extent;
}

// Exact for two dimensions. A collision that takes steps along three is too costly to look for.
static bool elements_coincide(const int64_t steps[4], const int64_t extents[4]) {
    for (int i = 0; i < 4; i++) {
        if (extents[i] <= 1) continue;
        if (steps[i] == 0) return true;
        for (int j = 0; j < i; j++)
            if (extents[j] > 1 &&
                dimensions_meet(llabs(steps[i]), extents[i], llabs(steps[j]), extents[j]))
                return true;
    }
    return false;
}

static tunemul_status check_operand(const char *name, const tunemul_strides *strides,
                                    const int64_t extents[4], bool is_output) {
    const int64_t steps[4] = {strides->element, strides->row, strides->batch[0], strides->batch[1]};
    int64_t span = 0, dense = sizeof(float);
    for (int i = 0; i < 4; i++) {
        if (extents[i] <= 1) continue;
        if (steps[i] == INT64_MIN) span = TM_TOO_LARGE;
        else span = tm_add(span, tm_mul(llabs(steps[i]), extents[i] - 1));
        dense = tm_mul(dense, extents[i]);
        if (span > MOST_BYTES || dense > MOST_BYTES)
            return TM_FAIL(TUNEMUL_INVALID, "%s is too large: it spans more than 2^52 bytes", name);
        if (*name != 'W' && steps[i] % (int64_t)sizeof(float) != 0)
            return TM_FAIL(TUNEMUL_INVALID, "a stride of %s is %" PRId64 " bytes: no multiple of 4",
                           name, steps[i]);
    }
    if (is_output && (span + (int64_t)sizeof(float) < dense || elements_coincide(steps, extents)))
        return TM_FAIL(TUNEMUL_INVALID, "the strides of %s make its elements coincide", name);
    return TUNEMUL_OK;
}

tunemul_status tm_product_check(const tunemul_product *product) {
    const tm_type *type;
    TM_TRY(tm_type_require(product->type, &type));
    TM_TRY(tm_type_check_length(type, product->k, "K"));
    if (product->m < 0 || product->n < 0)
        return TM_FAIL(TUNEMUL_INVALID, "M is %" PRId64 " and N is %" PRId64 ": one is negative",
                       product->m, product->n);
    const int64_t *batches = product->batches, *w_batches = product->w_batches;
    for (int i = 0; i < 2; i++)
        if (batches[i] < 0 || w_batches[i] < 1 || batches[i] % w_batches[i] != 0)
            return TM_FAIL(TUNEMUL_INVALID,
                           "batch dimension %d: %" PRId64
                           " weight matrices cannot be broadcast over %" PRId64,
                           i, w_batches[i], batches[i]);
    const int64_t w[4] = {product->k / type->block_values, product->n, w_batches[0], w_batches[1]};
    const int64_t x[4] = {product->k, product->m, batches[0], batches[1]};
    const int64_t y[4] = {product->n, product->m, batches[0], batches[1]};
    const bool has_output = y[0] && y[1] && y[2] && y[3];
    TM_TRY(check_operand("W", &product->w_strides, w, false));
    TM_TRY(check_operand("X", &product->x_strides, x, false));
    return check_operand("Y", &product->y_strides, y, has_output);
}

tunemul_status tm_product_check_pointers(const tunemul_product *product) {
    if (!product->y) return TM_FAIL(TUNEMUL_INVALID, "Y is NULL");
    if (product->k > 0 && !product->x) return TM_FAIL(TUNEMUL_INVALID, "X is NULL");
    if (product->k > 0 && !product->w) return TM_FAIL(TUNEMUL_INVALID, "W is NULL");
    if (((uintptr_t)product->x | (uintptr_t)product->y) % _Alignof(float) != 0)
        return TM_FAIL(TUNEMUL_INVALID, "X and Y must be aligned as floats are");
    return TUNEMUL_OK;
}
