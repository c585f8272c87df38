// Reading the cache and the mask, and capping scores.
#define TM_EIGHT_LANES
#include <math.h>

#include "attention/vector/softmax.h"
#include "backends/cpu/vector/floats/floats.h"
#include "types/q8_0.h"

static bool loads(tunemul_type type) {
    return type == TUNEMUL_F16 || type == TUNEMUL_F32 || type == TUNEMUL_Q8_0;
}

TM_INLINE void load_q8_0(const tm_q8_0 *blocks, int64_t length, float *values) {
    for (; length > 0; length -= 32, blocks++, values += 32) {
        const uint8_t *block = (const uint8_t *)blocks;
        const tm_floats scale = tm_spread_floats(tm_unit_f16_pairs(&block, 0), 0);
        TM_UNROLL for (int i = 0; i < 32; i += 8) {
            tm_store_floats(values + i,
                            tm_mulf(tm_to_floats(tm_load_signed_bytes(blocks->codes + i)), scale));
        }
    }
}

TM_INLINE void load_floats(const uint8_t *row, tunemul_type type, int64_t length, float *values) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i += 8)
        tm_store_floats(values + i, tm_load_weights(row + i * tm_float_bytes(type), type));
}

static void decode(const tm_cache_rows *cache, int64_t length, int64_t count, float *values) {
    const tm_cache_rows rows = *cache;
    const int64_t bytes = tm_row_bytes(tm_type_find(rows.type), length);
    for (int64_t i = 0; i < count; i++, values += length) {
        const uint8_t *row = rows.first + i * rows.stride;
        tm_prefetch_bytes(row + rows.ahead, bytes);
        if (rows.type == TUNEMUL_F16) load_floats(row, TUNEMUL_F16, length, values);
        else if (rows.type == TUNEMUL_F32) load_floats(row, TUNEMUL_F32, length, values);
        else load_q8_0((const tm_q8_0 *)row, length, values);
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

// tanh |x| = (1 - e) / (1 + e), where e = exp(-2 |x|).
static void cap_scores(float *scores, int64_t count, float cap) {
    const tm_ints sign = tm_set32(INT32_MIN);
    const tm_floats one = tm_set_float(1);
    for (int64_t i = 0; i < count; i += 8) {
        const tm_ints x = tm_load(scores + i);
        const tm_floats e =
            tm_exponential(tm_mulf(tm_as_floats(tm_or(x, sign)), tm_set_float(2 / fabsf(cap))));
        const tm_floats capped =
            tm_mulf(tm_divf(tm_subf(one, e), tm_addf(one, e)), tm_set_float(fabsf(cap)));
        tm_store(scores + i, tm_xor(tm_as_ints(capped), tm_and(x, sign)));
    }
}

const tm_attention_kernel TM_OWN(attention) = {.loads = loads,
                                               .decode = decode,
                                               .read_mask = read_mask,
                                               .cap = cap_scores,
                                               .wide = &TM_OWN(wide_panel),
                                               .narrow = TM_OWN(narrow_panels),
                                               .narrow_eights = TM_OWN(narrow_eights_panels)};
