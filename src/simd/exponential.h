#pragma once

#include "simd/vector.h"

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

// tanh |x| = (1 - e) / (1 + e), where e = exp(-2 |x|). Returns cap * tanh(x / cap), for cap > 0.
TM_INLINE tm_floats tm_soft_cap(tm_floats x, float cap) {
    const tm_ints sign = tm_set32(INT32_MIN);
    const tm_floats one = tm_set_float(1);
    const tm_floats e =
        tm_exponential(tm_mulf(tm_as_floats(tm_or(tm_as_ints(x), sign)), tm_set_float(2 / cap)));
    const tm_floats capped = tm_mulf(tm_divf(tm_subf(one, e), tm_addf(one, e)), tm_set_float(cap));
    return tm_as_floats(tm_xor(tm_as_ints(capped), tm_and(tm_as_ints(x), sign)));
}
