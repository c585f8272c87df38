// Reading the cache and the mask, and capping scores.
#define TM_EIGHT_LANES
#include <math.h>

#include "kernels/attention/softmax.h"
#include "kernels/matmul/floats/floats.h"
#include "types/codes.h"
#include "types/iq4_nl.h"
#include "types/q4_0.h"
#include "types/q4_1.h"
#include "types/q5_0.h"
#include "types/q5_1.h"
#include "types/q8_0.h"

// Every block of 32 starts with its scale, and with its minimum if it has one.
TM_INLINE void scale_codes(const uint8_t *block, const void *codes, bool has_minimum,
                           float *values) {
    const tm_floats pair = tm_unit_f16_pairs(&block, 0), scale = tm_spread_floats(pair, 0);
    TM_UNROLL for (int i = 0; i < 32; i += 8) {
        const tm_floats own = tm_to_floats(tm_load_signed_bytes((const int8_t *)codes + i));
        tm_store_floats(values + i, has_minimum ? tm_fma(own, scale, tm_spread_floats(pair, 1))
                                                : tm_mulf(own, scale));
    }
}

// The types whose last 16 bytes are nibbles, after 4 of fifth bits if they have those.
TM_INLINE void load_nibbles(const uint8_t *block, tunemul_type type, int64_t bytes, int64_t length,
                            float *values) {
    const bool has_fifth_bits = type == TUNEMUL_Q5_0 || type == TUNEMUL_Q5_1;
    const int centre = type == TUNEMUL_Q4_0 ? 8 : type == TUNEMUL_Q5_0 ? 16 : 0;
    int8_t levels[16], codes[32];
    for (int i = 0; i < 16; i++) levels[i] = (int8_t)tm_iq4_levels[i];
    for (; length > 0; length -= 32, block += bytes, values += 32) {
        tm_ints own = tm_low_nibbles(tm_shr32_each(tm_unit_sixteens(&block, (size_t)bytes - 16),
                                                   tm_set_eight(0, 0, 0, 0, 4, 4, 4, 4)));
        if (has_fifth_bits) {
            tm_store(codes, own);
            tm_add_fifth_bits(block + bytes - 20, (uint8_t *)codes);
            own = tm_load(codes);
        }
        tm_store(codes, type == TUNEMUL_IQ4_NL ? tm_look_up(tm_load_table(levels), own)
                                               : tm_add8(own, tm_set8((int8_t)-centre)));
        scale_codes(block, codes, type == TUNEMUL_Q4_1 || type == TUNEMUL_Q5_1, values);
    }
}

TM_INLINE void load_floats(const uint8_t *row, tunemul_type type, int64_t length, float *values) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i += 8)
        tm_store_floats(values + i, tm_load_weights(row + i * tm_float_bytes(type), type));
}

// The types that llama.cpp offers for its cache are worth their own code.
TM_INLINE void decode_row(const tm_type *type, const uint8_t *row, int64_t length, float *values) {
    switch (type->id) {
    case TUNEMUL_F16: load_floats(row, TUNEMUL_F16, length, values); break;
    case TUNEMUL_BF16: load_floats(row, TUNEMUL_BF16, length, values); break;
    case TUNEMUL_F32: load_floats(row, TUNEMUL_F32, length, values); break;
    case TUNEMUL_F8_E4M3: load_floats(row, TUNEMUL_F8_E4M3, length, values); break;
    case TUNEMUL_Q4_0: load_nibbles(row, TUNEMUL_Q4_0, sizeof(tm_q4_0), length, values); break;
    case TUNEMUL_Q4_1: load_nibbles(row, TUNEMUL_Q4_1, sizeof(tm_q4_1), length, values); break;
    case TUNEMUL_Q5_0: load_nibbles(row, TUNEMUL_Q5_0, sizeof(tm_q5_0), length, values); break;
    case TUNEMUL_Q5_1: load_nibbles(row, TUNEMUL_Q5_1, sizeof(tm_q5_1), length, values); break;
    case TUNEMUL_IQ4_NL:
        load_nibbles(row, TUNEMUL_IQ4_NL, sizeof(tm_iq4_nl), length, values);
        break;
    case TUNEMUL_Q8_0:
        for (int64_t i = 0; i < length; i += 32, row += sizeof(tm_q8_0))
            scale_codes(row, row + offsetof(tm_q8_0, codes), false, values + i);
        break;
    default: type->decode(row, length / type->block_values, values);
    }
}

static void decode(const tm_cache_rows *cache, int64_t length, int64_t count, float *values) {
    const tm_cache_rows rows = *cache;
    const tm_type *type = tm_type_find(rows.type);
    const int64_t bytes = tm_row_bytes(type, length);
    for (int64_t i = 0; i < count; i++, values += length + TM_ROW_PADDING) {
        const int64_t own = rows.index ? rows.index[i] : i;
        if (own < 0) {
            memset(values, 0, (size_t)length * sizeof(float));
            continue;
        }
        const uint8_t *row = rows.first + own * rows.stride;
        const int64_t later =
            rows.index ? rows.index[tm_min(i + TM_ROWS_AHEAD, count - 1)] : i + TM_ROWS_AHEAD;
        tm_prefetch_bytes(rows.first + tm_max(0, later) * rows.stride, bytes);
        decode_row(type, row, length, values);
    }
}

TM_INLINE bool sixteen_are(const tm_half *mask, uint16_t bits) {
    uint64_t fours[4], differences = 0;
    memcpy(fours, mask, sizeof fours);
    TM_UNROLL for (int i = 0; i < 4; i++) differences |= fours[i] ^ (bits * 0x0001000100010001U);
    return differences == 0;
}

static tm_visible read_mask(const tm_half *mask, int64_t count) {
    int64_t zeros = 0, end = count;
    while (zeros + 16 <= end && sixteen_are(mask + zeros, 0)) zeros += 16;
    while (zeros < end && tm_load_u16(mask + zeros) == 0) zeros++;
    while (end - 16 >= zeros && sixteen_are(mask + end - 16, TM_HALF_MINUS_INFINITY)) end -= 16;
    while (end > zeros && tm_load_u16(mask + end - 1) == TM_HALF_MINUS_INFINITY) end--;
    return (tm_visible){zeros, end};
}

static void cap_scores(float *scores, int64_t count, float cap) {
    for (int64_t i = 0; i < count; i += 8)
        tm_store_floats(scores + i, tm_soft_cap(tm_load_floats(scores + i), fabsf(cap)));
}

const tm_attention_kernel TM_OWN(attention) = {.decode = decode,
                                               .read_mask = read_mask,
                                               .cap = cap_scores,
                                               .add_positive_lanes = TM_OWN(add_positive_lanes),
                                               .wide = &TM_OWN(wide_panel),
                                               .narrow = TM_OWN(narrow_panels),
                                               .narrow_eights = TM_OWN(narrow_eights_panels)};
