#pragma once

#include "attention/kernel.h"
#include "backends/cpu/vector/vector.h"
#include "base/size.h"

extern const tm_panel_kernel TM_OWN(wide_panel), TM_OWN(narrow_panels)[TM_NARROW_SIZES],
    TM_OWN(narrow_eights_panels)[TM_NARROW_SIZES];

TM_INLINE void tm_prefetch_bytes(const uint8_t *first, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += TM_CACHE_LINE) __builtin_prefetch(first + at, 0, 2);
}

// For x <= 0, by a polynomial fitted to 2^f within 2e-7. Below 2^-60 it gives 0, so that no later
// product is subnormal. A NaN stays one.
TM_INLINE tm_floats tm_exponential(tm_floats x) {
    static const float series[] = {1.3218677e-3F, 9.6717072e-3F, 5.5508931e-2F,
                                   2.4022238e-1F, 6.9314686e-1F, 1};
    const tm_floats power = tm_mulf(x, tm_set_float(1.44269504F));
    // The sum rounds to a whole number, and leaves it in the low bits as a float's exponent.
    const tm_floats shift = tm_set_float(0x1.8p23F + 127), whole = tm_addf(power, shift);
    const tm_floats fraction = tm_subf(power, tm_subf(whole, shift));
    tm_floats value = tm_set_float(series[0]);
    TM_UNROLL for (size_t i = 1; i < TM_COUNT(series); i++) {
        value = tm_fma(value, fraction, tm_set_float(series[i]));
    }
    const tm_floats scale = tm_as_floats(tm_shl32(tm_as_ints(whole), 23));
    return tm_mulf(tm_zero_below(value, power, -60), tm_zero_below(scale, power, -60));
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
