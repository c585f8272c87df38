#include <stdlib.h>

#include "base/memory.h"
#include "check.h"
#include "types/synthetic.h"

tunemul_status make_operands(const tm_type *type, int64_t m, int64_t n, int64_t k,
                             tunemul_product *product) {
    void *w = tm_allocate(n * tm_row_bytes(type, k));
    float *x = tm_allocate(m * k * (int64_t)sizeof(float));
    float *y = tm_allocate(m * n * (int64_t)sizeof(float));
    *product = tunemul_dense_product(type->id, m, n, k, w, x, y);
    if (!w || !x || !y) return TUNEMUL_NO_MEMORY;
    tm_random random = {(uint64_t)((m * 4099 + n) * 4099 + k)};
    tm_random_weights(type, w, n * k, &random);
    tm_random_activations(x, m, k, false, &random);
    return TUNEMUL_OK;
}

void free_operands(tunemul_product *product) {
    free((void *)product->w);
    free((void *)product->x);
    free(product->y);
}
