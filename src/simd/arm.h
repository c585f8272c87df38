// The vector layer on AArch64, where eight lanes are two registers. vector.h says what each
// operation does.
#pragma once

#include <arm_neon.h>

#include "simd/inline.h"
#include "types/type.h"

typedef struct tm_ints {
    int32x4_t low, high;
} tm_ints;

typedef struct tm_floats {
    float32x4_t low, high;
} tm_floats;

enum { TM_EIGHTS = 1, TM_LANES = 8, TM_REGISTERS = 16 };
enum { TM_CODE_BIAS = 0, TM_WEIGHED_BITS = 32 }; // the multiplies take signed weights

#define TM_SHIFTS_BYTES // so a byte's top bits come down without a mask
#define TM_PIN(vector) __asm__ volatile("" : "+w"((vector).low), "+w"((vector).high))

#define INTS(low, high) ((tm_ints){(int32x4_t)(low), (int32x4_t)(high)})
#define BINARY(name, type, function)                                                               \
    TM_INLINE tm_ints name(tm_ints a, tm_ints b) {                                                 \
        return INTS(function((type)a.low, (type)b.low), function((type)a.high, (type)b.high));     \
    }
#define FLOATS(name, function)                                                                     \
    TM_INLINE tm_floats name(tm_floats a, tm_floats b) {                                           \
        return (tm_floats){function(a.low, b.low), function(a.high, b.high)};                      \
    }
#define SHIFT(name, type, direction)                                                               \
    TM_INLINE tm_ints name(tm_ints a, int bits) {                                                  \
        return INTS((type)a.low direction bits, (type)a.high direction bits);                      \
    }

TM_INLINE uint32x4_t tm_neon_shr32(uint32x4_t a, uint32x4_t bits) {
    return vshlq_u32(a, vnegq_s32((int32x4_t)bits));
}

TM_INLINE int16x8_t tm_neon_byte_products(int8x16_t a, int8x16_t b) {
    const int16x8_t first = (int16x8_t)vmovl_u8(vget_low_u8((uint8x16_t)a));
    const int16x8_t second = (int16x8_t)vmovl_high_u8((uint8x16_t)a);
    return vpaddq_s16(first * vmovl_s8(vget_low_s8(b)), second * vmovl_high_s8(b));
}

TM_INLINE int32x4_t tm_neon_word_products(int16x8_t a, int16x8_t b) {
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

BINARY(tm_and, int32x4_t, vandq_s32)
BINARY(tm_or, int32x4_t, vorrq_s32)
BINARY(tm_xor, int32x4_t, veorq_s32)
BINARY(tm_add8, uint8x16_t, vaddq_u8)
BINARY(tm_add16, uint16x8_t, vaddq_u16)
BINARY(tm_add32, uint32x4_t, vaddq_u32)
BINARY(tm_mul16, uint16x8_t, vmulq_u16)
BINARY(tm_mul32, uint32x4_t, vmulq_u32)
BINARY(tm_max32, int32x4_t, vmaxq_s32)
SHIFT(tm_shr8, uint8x16_t, >>)
SHIFT(tm_shl16, uint16x8_t, <<)
SHIFT(tm_shr16, uint16x8_t, >>)
SHIFT(tm_shl32, uint32x4_t, <<)
SHIFT(tm_shr32, uint32x4_t, >>)
SHIFT(tm_sar32, int32x4_t, >>)
BINARY(tm_shr32_each, uint32x4_t, tm_neon_shr32)
BINARY(tm_look_up, uint8x16_t, vqtbl1q_u8)
BINARY(tm_greater8, int8x16_t, vcgtq_s8)
BINARY(tm_pack16, uint8x16_t, vuzp1q_u8)
BINARY(tm_even_lanes, int32x4_t, vuzp1q_s32)
BINARY(tm_odd_lanes, int32x4_t, vuzp2q_s32)
BINARY(tm_zip8_low, uint8x16_t, vzip1q_u8)
BINARY(tm_zip8_high, uint8x16_t, vzip2q_u8)
BINARY(tm_zip32_low, int32x4_t, vzip1q_s32)
BINARY(tm_zip32_high, int32x4_t, vzip2q_s32)
BINARY(tm_zip64_low, int64x2_t, vzip1q_s64)
BINARY(tm_zip64_high, int64x2_t, vzip2q_s64)
BINARY(tm_byte_products, int8x16_t, tm_neon_byte_products)
BINARY(tm_word_products, int16x8_t, tm_neon_word_products)

TM_INLINE tm_ints tm_set8(int8_t v) { return INTS(vdupq_n_s8(v), vdupq_n_s8(v)); }
TM_INLINE tm_ints tm_set16(int16_t v) { return INTS(vdupq_n_s16(v), vdupq_n_s16(v)); }
TM_INLINE tm_ints tm_set32(int32_t v) { return INTS(vdupq_n_s32(v), vdupq_n_s32(v)); }

TM_INLINE tm_ints tm_set_eight(int a, int b, int c, int d, int e, int f, int g, int h) {
    return (tm_ints){{a, b, c, d}, {e, f, g, h}};
}

TM_INLINE tm_ints tm_load(const void *from) {
    return INTS(vld1q_u8(from), vld1q_u8((const uint8_t *)from + 16));
}

TM_INLINE void tm_store(void *to, tm_ints v) {
    vst1q_u8(to, (uint8x16_t)v.low);
    vst1q_u8((uint8_t *)to + 16, (uint8x16_t)v.high);
}

#define tm_load_eight tm_load

TM_INLINE tm_floats tm_as_floats(tm_ints v) {
    return (tm_floats){(float32x4_t)v.low, (float32x4_t)v.high};
}

TM_INLINE tm_ints tm_as_ints(tm_floats v) { return INTS(v.low, v.high); }
TM_INLINE tm_floats tm_set_float(float v) { return (tm_floats){vdupq_n_f32(v), vdupq_n_f32(v)}; }
TM_INLINE tm_floats tm_load_floats(const float *from) { return tm_as_floats(tm_load(from)); }
TM_INLINE void tm_store_floats(float *to, tm_floats v) { tm_store(to, tm_as_ints(v)); }

TM_INLINE tm_floats tm_to_floats(tm_ints v) {
    return (tm_floats){vcvtq_f32_s32(v.low), vcvtq_f32_s32(v.high)};
}

FLOATS(tm_addf, vaddq_f32)
FLOATS(tm_subf, vsubq_f32)
FLOATS(tm_mulf, vmulq_f32)
FLOATS(tm_divf, vdivq_f32)
FLOATS(tm_maxf, vmaxnmq_f32)

TM_INLINE tm_floats tm_zero_below(tm_floats v, tm_floats tested, float limit) {
    const tm_ints kept = INTS(~(tested.low < limit), ~(tested.high < limit));
    return tm_as_floats(tm_and(tm_as_ints(v), kept));
}

TM_INLINE tm_ints tm_load_signed_bytes(const int8_t *eight) {
    const int16x8_t words = vmovl_s8(vld1_s8(eight));
    return (tm_ints){vmovl_s16(vget_low_s16(words)), vmovl_high_s16(words)};
}

TM_INLINE tm_floats tm_fma(tm_floats a, tm_floats b, tm_floats c) {
    return (tm_floats){vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

TM_INLINE tm_floats tm_fnma(tm_floats a, tm_floats b, tm_floats c) {
    return (tm_floats){vfmsq_f32(c.low, a.low, b.low), vfmsq_f32(c.high, a.high, b.high)};
}

TM_INLINE tm_floats tm_accumulate(tm_floats sum, tm_floats a, tm_floats b) {
    return tm_fma(a, b, sum);
}

TM_INLINE tm_ints tm_spread(tm_ints v, int s) {
    return INTS(vdupq_n_s32(v.low[s]), vdupq_n_s32(v.high[s]));
}

TM_INLINE tm_ints tm_spread_two(tm_ints a, tm_ints b, int s) {
    const tm_ints pairs = s < 2 ? tm_zip32_low(a, b) : tm_zip32_high(a, b);
    return s % 2 ? tm_zip32_high(pairs, pairs) : tm_zip32_low(pairs, pairs);
}

TM_INLINE tm_ints tm_load_halves(const uint8_t *const from[2]) {
    return INTS(vld1q_u8(from[0]), vld1q_u8(from[1]));
}

TM_INLINE tm_ints tm_unit_eights(const uint8_t *const units[1], size_t at) {
    return tm_load(units[0] + at);
}

TM_INLINE tm_ints tm_unit_sixteens(const uint8_t *const units[1], size_t at) {
    return INTS(vld1q_u8(units[0] + at), vld1q_u8(units[0] + at));
}

TM_INLINE tm_floats tm_unit_f16_pairs(const uint8_t *const units[1], size_t at) {
    const float32x4_t pairs = vcvt_f32_f16((float16x4_t)vdup_n_u32(tm_load_u32(units[0] + at)));
    return (tm_floats){pairs, pairs};
}

TM_INLINE tm_ints tm_gather_fours(const uint8_t *const rows[8], size_t at) {
    int v[8];
    TM_UNROLL for (int r = 0; r < 8; r++) v[r] = (int)tm_load_u32(rows[r] + at);
    return tm_set_eight(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
}

TM_INLINE tm_ints tm_gather_entries(const uint32_t *table, const size_t indices[8]) {
    int v[8];
    TM_UNROLL for (int i = 0; i < 8; i++) v[i] = (int)table[indices[i]];
    return tm_set_eight(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
}

TM_INLINE tm_floats tm_neon_convert_f16(uint16x8_t words) {
    return (tm_floats){vcvt_f32_f16(vget_low_f16((float16x8_t)words)),
                       vcvt_high_f32_f16((float16x8_t)words)};
}

TM_INLINE tm_floats tm_leading_f16(const uint8_t *const blocks[8]) {
    uint16_t v[8];
    TM_UNROLL for (int b = 0; b < 8; b++) v[b] = tm_load_u16(blocks[b]);
    return tm_neon_convert_f16((uint16x8_t){v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]});
}

TM_INLINE tm_floats tm_load_f16(const void *from) {
    return tm_neon_convert_f16((uint16x8_t)vld1q_u8(from));
}

// As f16 that are 256 times too small. Where all seven bits are set, the carry makes a NaN.
TM_INLINE tm_floats tm_load_e4m3(const void *from) {
    const uint16x8_t moved = (uint16x8_t)vshll_n_s8(vld1_s8(from), 7);
    return tm_mulf(tm_neon_convert_f16(moved ^ ((moved + 0x80) & 0x4000)), tm_set_float(256));
}

TM_INLINE tm_floats tm_load_bf16(const void *from) {
    const uint16x8_t words = (uint16x8_t)vld1q_u8(from), zeros = vdupq_n_u16(0);
    return tm_as_floats(INTS(vzip1q_u16(zeros, words), vzip2q_u16(zeros, words)));
}

TM_INLINE void tm_split_f16(tm_ints lanes, tm_floats *firsts, tm_floats *seconds) {
    *firsts = tm_neon_convert_f16(vuzp1q_u16((uint16x8_t)lanes.low, (uint16x8_t)lanes.high));
    *seconds = tm_neon_convert_f16(vuzp2q_u16((uint16x8_t)lanes.low, (uint16x8_t)lanes.high));
}

TM_INLINE void tm_cross_halves(tm_ints a, tm_ints b, tm_ints out[2]) {
    out[0] = (tm_ints){a.low, b.high};
    out[1] = (tm_ints){a.high, b.low};
}

BINARY(tm_neon_test8, uint8x16_t, vtstq_u8)

TM_INLINE tm_ints tm_add8_where(tm_ints v, tm_ints tested, tm_ints bits, tm_ints added) {
    return tm_add8(v, tm_and(tm_neon_test8(tested, bits), added));
}

TM_INLINE int32_t tm_largest_lane(tm_ints lanes) {
    return vmaxvq_s32(vmaxq_s32(lanes.low, lanes.high));
}

TM_INLINE tm_ints tm_quantize(const float *x, float factor) {
    int8x16_t words[4];
    TM_UNROLL for (size_t i = 0; i < 4; i++) {
        const tm_floats v = tm_mulf(tm_load_floats(x + 8 * i), tm_set_float(factor));
        words[i] = (int8x16_t)vuzp1q_s16((int16x8_t)vcvtnq_s32_f32(v.low),
                                         (int16x8_t)vcvtnq_s32_f32(v.high));
    }
    return INTS(vuzp1q_s8(words[0], words[1]), vuzp1q_s8(words[2], words[3]));
}

TM_INLINE tm_ints tm_abs8(tm_ints v) {
    return INTS(vabsq_s8((int8x16_t)v.low), vabsq_s8((int8x16_t)v.high));
}

TM_INLINE tm_ints tm_add_products(tm_ints sums, tm_ints codes, tm_ints x) {
    return (tm_ints){vdotq_s32(sums.low, (int8x16_t)codes.low, (int8x16_t)x.low),
                     vdotq_s32(sums.high, (int8x16_t)codes.high, (int8x16_t)x.high)};
}

#define tm_products(codes, x) tm_add_products(tm_set32(0), codes, x)
#define tm_add_weighed(total, sums, factors) tm_add32(total, tm_mul32(sums, factors))

#undef BINARY
#undef FLOATS
#undef SHIFT
#undef INTS
