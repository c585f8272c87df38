#include "ops/latent.h"

void tm_read_cache_row(const void *parameters, char *const *rows) {
    const tm_cache_reading *cache = parameters;
    const int64_t index = cache->is_indexed ? (int32_t)tm_load_u32(rows[2]) : 0;
    if (index < 0) memset(rows[0], 0, (size_t)cache->length * sizeof(float));
    else
        cache->type->decode(rows[1] + index * cache->stride,
                            cache->length / cache->type->block_values, (float *)rows[0]);
}

void tm_transpose_weights(const void *parameters, char *const *rows) {
    const tm_transposing *weights = parameters;
    float decoded[TM_TRANSPOSED_ROWS][TM_LONGEST_TRANSPOSED_ROW];
    for (int64_t row = 0; row < TM_TRANSPOSED_ROWS; row++)
        weights->type->decode(rows[1] + row * weights->from_stride,
                              weights->length / weights->type->block_values, decoded[row]);
    for (int64_t i = 0; i < weights->length; i++)
        for (int64_t row = 0; row < TM_TRANSPOSED_ROWS; row++)
            ((float *)(rows[0] + i * weights->to_stride))[row] = decoded[row][i];
}
