// Rows of any length, a vector at a time.
#pragma once

#include "base/size.h"
#include "kernels/elementwise.h"
#include "simd/exponential.h"

void TM_OWN(update_state)(const tm_state_update *update);

// Up to `count` values, and then `filler`.
TM_INLINE tm_floats tm_load_some(const float *x, int64_t count, float filler) {
    if (count >= TM_LANES) return tm_load_floats(x);
    float lanes[TM_LANES];
    tm_store_floats(lanes, tm_set_float(filler));
    memcpy(lanes, x, (size_t)count * sizeof(float));
    return tm_load_floats(lanes);
}

TM_INLINE void tm_store_some(float *y, int64_t count, tm_floats values) {
    float lanes[TM_LANES];
    tm_store_floats(count >= TM_LANES ? y : lanes, values);
    if (count < TM_LANES) memcpy(y, lanes, (size_t)count * sizeof(float));
}

TM_INLINE float tm_sum_lanes(tm_floats values) {
    float lanes[TM_LANES];
    tm_store_floats(lanes, values);
    TM_UNROLL for (int half = TM_LANES / 2; half > 0; half /= 2) {
        TM_UNROLL for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

// Four sums hide the multiplies' latency.
TM_INLINE float tm_dot(const float *x, const float *z, int64_t length) {
    tm_floats sums[4] = {tm_set_float(0), tm_set_float(0), tm_set_float(0), tm_set_float(0)};
    int64_t at = 0;
    for (; at + 4 * TM_LANES <= length; at += 4 * TM_LANES) {
        TM_UNROLL for (int i = 0; i < 4; i++) {
            sums[i] = tm_fma(tm_load_floats(x + at + i * TM_LANES),
                             tm_load_floats(z + at + i * TM_LANES), sums[i]);
        }
    }
    for (; at < length; at += TM_LANES)
        sums[0] = tm_fma(tm_load_some(x + at, length - at, 0), tm_load_some(z + at, length - at, 0),
                         sums[0]);
    return tm_sum_lanes(tm_addf(tm_addf(sums[0], sums[1]), tm_addf(sums[2], sums[3])));
}
