// The multiplies of a dot kernel that is built on a reader.
#pragma once

#include "kernels/matmul/readers/reader.h"

TM_INLINE tm_ints tm_widen_part(tm_scaling scaling, const tm_lane_weights *w, int group,
                                tm_ints sums) {
    if (scaling == TM_GROUP_FACTORS) return tm_weigh(sums, w->factors[group]);
    return scaling == TM_RUN_FACTORS && TM_SUM_BITS == 16 ? tm_weigh(sums, w->factors[0])
                                                          : tm_lane_totals(sums);
}

// 16-bit adds wrap, so only a centred sum must fit: 8 * 32 * 127 and 4 * 64 * 127 are 32512.
TM_INLINE tm_ints tm_group_dots(tm_reader type, const tm_lane_weights *w,
                                const tm_lane_activations *x, int group) {
    if (type.centre == 64 && TM_SUM_BITS == 16) {
        tm_ints dots[2];
        TM_UNROLL for (int i = 0; i < 2; i++) {
            const tm_ints centring = tm_load_eight(x->wide_centring[2 * group + i]);
            dots[i] = tm_widen_part(type.scaling, w, group,
                                    tm_lane_products(w, x, 4 * group + 2 * i, 2, &centring));
        }
        return tm_add32(dots[0], dots[1]);
    }
    tm_ints centring = tm_load_eight(x->centring[group]);
    if (type.centre == 64) centring = tm_add32(centring, centring);
    if (type.centre == 4) centring = tm_sar_sums(centring, 3);
    return tm_widen_part(type.scaling, w, group,
                         tm_lane_products(w, x, 4 * group, 4, type.centre ? &centring : NULL));
}

// The products, with all but the activations' scale applied.
TM_INLINE tm_floats tm_multiply_groups(tm_reader type, const tm_lane_weights *w,
                                       const tm_lane_activations *x) {
    const tm_ints first = tm_group_dots(type, w, x, 0), second = tm_group_dots(type, w, x, 1);
    if (type.scaling != TM_GROUP_SCALES)
        return tm_mulf(tm_to_floats(tm_add32(first, second)), w->scale);
    return tm_fma(tm_to_floats(second), w->second_scale, tm_mulf(tm_to_floats(first), w->scale));
}

// With all but the weights' scale. 16 products fit in a 16-bit sum: of four bits as they are,
// 16 * 15 * 127 = 30480, and of five once centred, 16 * 16 * 127 = 32512.
TM_INLINE tm_floats tm_multiply_runs(tm_reader type, const tm_lane_weights *w,
                                     const tm_lane_activations *x) {
    const tm_ints centring = tm_load_eight(x->block_centring);
    const tm_ints sums = tm_lane_products(w, x, 0, 8, type.centre == 16 ? &centring : NULL);
    const tm_floats value = tm_mulf(tm_to_floats(tm_widen_part(type.scaling, w, 0, sums)),
                                    tm_load_eight_floats(x->scale));
    if (type.centre % 16 == 0) return value;
    return tm_fma(tm_load_eight_floats(x->sum), tm_set_float((float)-type.centre), value);
}

TM_INLINE tm_floats tm_multiply_read(tm_reader type, const tm_lane_weights *w,
                                     const tm_lane_activations *x, tm_floats total) {
    if (type.centre <= 16 && !TM_BY_GROUPS(type.scaling))
        return tm_fma(tm_multiply_runs(type, w, x), w->scale, total);
    return tm_fma(tm_multiply_groups(type, w, x), tm_load_eight_floats(x->scale), total);
}

// Defines `name`, a tm_lane_multiply, from the fields of a tm_reader.
#define TM_READER_MULTIPLY(name, ...)                                                              \
    TM_INLINE tm_floats name(const tm_lane_weights *w, const tm_lane_activations *x,               \
                             tm_floats total) {                                                    \
        return tm_multiply_read((tm_reader){__VA_ARGS__}, w, x, total);                            \
    }
