#pragma once

#include "base/size.h"
#include "kernels/attention.h"
#include "simd/exponential.h"

extern const tm_panel_kernel TM_OWN(wide_panel), TM_OWN(narrow_panels)[TM_NARROW_SIZES],
    TM_OWN(narrow_eights_panels)[TM_NARROW_SIZES];

void TM_OWN(add_positive_lanes)(const float *scores, const float *weights, int64_t count,
                                float *sums);

TM_INLINE void tm_prefetch_bytes(const uint8_t *first, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE) __builtin_prefetch(first + at, 0, 2);
}

// Turns scores into exp(score - highest), and returns their sum. They lie `stride` floats apart.
TM_INLINE tm_floats tm_weigh_scores(float *scores, int64_t count, int64_t stride,
                                    tm_floats highest) {
    tm_floats sum = tm_set_float(0);
    for (; count > 0; count--, scores += stride) {
        const tm_floats weight = tm_exponential(tm_subf(tm_load_floats(scores), highest));
        tm_store_floats(scores, weight);
        sum = tm_addf(sum, weight);
    }
    return sum;
}
