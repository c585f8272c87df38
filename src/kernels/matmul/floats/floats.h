// Loading weights of the float types. The type is a constant at every call.
#pragma once

#include "kernels/generic/floats.h"
#include "kernels/matmul.h"
#include "simd/vector.h"

// A lane holds one F32 or, where the instruction set multiplies them as they are, two bf16.
enum {
    TM_VECTOR_VALUES = TM_LANES * TM_LANE_VALUES,
    TM_X_ROW = TM_FLOAT_ROW - TM_UNIT + TM_UNIT / TM_LANE_VALUES
};
#if TM_LANE_VALUES == 2
#define TM_X_FORMAT TM_OWN(pair_format)
#define tm_accumulate_lanes tm_accumulate_pairs
extern const tm_format TM_X_FORMAT;
#else
#define TM_X_FORMAT tm_float_format
#define tm_accumulate_lanes tm_accumulate
#endif

TM_INLINE bool tm_fills_lanes(tunemul_type type) {
    return type == TUNEMUL_F32 || TM_LANE_VALUES == 2;
}

TM_INLINE int64_t tm_float_bytes(tunemul_type type) {
    return type == TUNEMUL_F32 ? 4 : type == TUNEMUL_F8_E4M3 ? 1 : 2;
}

TM_INLINE tm_floats tm_load_weights(const uint8_t *weights, tunemul_type type) {
    if (tm_fills_lanes(type)) return tm_as_floats(tm_load(weights));
    if (type == TUNEMUL_F8_E4M3) return tm_load_e4m3(weights);
    return type == TUNEMUL_F16 ? tm_load_f16(weights) : tm_load_bf16(weights);
}

// Fewer than a vector, then zeros.
TM_INLINE tm_floats tm_load_last_weights(const uint8_t *weights, tunemul_type type, int64_t count) {
    uint8_t padded[sizeof(tm_floats)] = {0};
    memcpy(padded, weights, (size_t)(count * tm_float_bytes(type)));
    return tm_load_weights(padded, type);
}
