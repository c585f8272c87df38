#include "ops/mixing.h"

#include <string.h>

void tm_mix(const void *parameters, char *const *rows) {
    const tm_mixing *mixing = parameters;
    float weights[TM_MOST_MIXED_ROWS];
    for (int64_t i = 0; i < mixing->count; i++) {
        memcpy(&weights[i], rows[2] + i * mixing->weight_stride, sizeof *weights);
        weights[i] *= mixing->scale;
    }
    mixing->kernels->mix_rows(rows[1], mixing->stride, weights, mixing->count, mixing->length,
                              (float *)rows[0]);
}
