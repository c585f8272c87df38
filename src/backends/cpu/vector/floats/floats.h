// Loading f16, bf16 and f32 weights, whose type is a constant at every call.
#pragma once

#include "backends/cpu/generic/floats.h"
#include "backends/cpu/vector/vector.h"

TM_INLINE int64_t tm_float_bytes(tunemul_type type) { return type == TUNEMUL_F32 ? 4 : 2; }

TM_INLINE tm_floats tm_load_weights(const uint8_t *weights, tunemul_type type) {
    if (type == TUNEMUL_F32) return tm_as_floats(tm_load(weights));
    return type == TUNEMUL_F16 ? tm_load_f16(weights) : tm_load_bf16(weights);
}

// Fewer than a vector, then zeros.
TM_INLINE tm_floats tm_load_last_weights(const uint8_t *weights, tunemul_type type, int64_t count) {
    uint8_t padded[sizeof(tm_floats)] = {0};
    memcpy(padded, weights, (size_t)(count * tm_float_bytes(type)));
    return tm_load_weights(padded, type);
}
