// Reads a unit of each of a panel's rows, and transposes them so that a lane is a row.
#include "kernels/matmul/readers/tile.h"

enum { READS = TM_LANES / TM_EIGHTS }; // for one side

// Lane r of lanes[i] gets lane `first` + i of the field at `at` of row r.
TM_INLINE void transpose(const tm_lane_weights read[READS], size_t at, size_t first,
                         tm_ints lanes[4]) {
    const uint8_t *rows[TM_LANES];
    TM_UNROLL for (size_t r = 0; r < TM_LANES; r++) {
        rows[r] = (const uint8_t *)&read[r / TM_EIGHTS] + r % TM_EIGHTS * 32;
    }
    tm_load_transposed(rows, at + 4 * first, lanes);
}

TM_INLINE void store_codes(const tm_lane_weights read[READS], bool as_they_lie, int centre,
                           tm_read_panel *out, size_t side) {
    const tm_ints lift = tm_set8((int8_t)(TM_READ_BIAS - centre));
    TM_KEEP_LOOP for (size_t s = 0; s < 8; s += 2) {
        TM_UNROLL for (size_t first = 0; first < 8; first += 4) {
            tm_ints v[2][4];
            TM_UNROLL for (size_t i = 0; i < 2; i++) {
                transpose(read, offsetof(tm_lane_weights, codes) + (s + i) * sizeof(tm_ints), first,
                          v[i]);
            }
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                const tm_ints a = as_they_lie ? v[i / 2][i % 2 * 2] : v[0][i];
                const tm_ints b = as_they_lie ? v[i / 2][i % 2 * 2 + 1] : v[1][i];
                const size_t step =
                    as_they_lie ? 8 * (s + i / 2) + first + i % 2 * 2 : 8 * (first + i) + s;
                tm_store_steps(tm_add8(a, lift), tm_add8(b, lift), &out->codes[step], side);
            }
        }
    }
}

// Leaves in `factors` what the tile multiplies the sums by.
static void find_multipliers(tm_scaling scaling, tm_lane_weights *w) {
    if (TM_WEIGHS_SUMS(scaling)) {
        if (scaling == TM_ONE_SCALE) w->factors[0] = tm_set_sums(1);
        return;
    }
    tm_join_factors(scaling, w);
    w->factors[0] = tm_as_ints(w->scale);
    if (TM_BY_GROUPS(scaling)) w->factors[1] = tm_as_ints(w->second_scale);
}

static void store_multipliers(const tm_lane_weights read[READS], tm_read_panel *out, size_t side) {
    const size_t parts = out->by_groups ? 2 : 1;
    tm_ints lanes[4];
    for (size_t part = 0; part < parts; part++) {
        TM_UNROLL for (size_t first = 0; first < 8; first += 4) {
            transpose(read, offsetof(tm_lane_weights, factors) + part * sizeof(tm_ints), first,
                      lanes);
            TM_UNROLL for (size_t i = 0; i < 4; i++) {
                tm_store_columns(lanes[i], out->multipliers[parts * (first + i) + part], side);
            }
        }
    }
    transpose(read, offsetof(tm_lane_weights, scale), 0, lanes);
    out->scale[side] = tm_as_floats(lanes[0]);
}

TM_INLINE void read_side(const tm_reader *type, const uint8_t *const units[TM_LANES],
                         tm_lane_weights read[READS]) {
    tm_indices indices[READS][2];
    for (size_t i = 0; type->index && i < READS; i++)
        type->index(units + TM_EIGHTS * i, indices[i]);
    for (size_t i = 0; i < READS; i++) {
        read[i].indices = indices[i];
        type->read(units + TM_EIGHTS * i, &read[i]);
    }
    for (size_t i = 0; i < READS; i++) find_multipliers(type->scaling, &read[i]);
}

void TM_OWN(unpack_read)(const tm_reader *type, const tm_panel_rows *w, int64_t first,
                         int64_t count, tm_read_panel *out) {
    const int block_shift = __builtin_ctzll((uint64_t)w->type->block_values);
    const int64_t at = (first >> block_shift) * w->block_stride;
    out->largest_level = type->largest;
    out->by_groups = TM_BY_GROUPS(type->scaling);
    for (size_t side = 0; side < 2; side++) {
        uint8_t padded[TM_LANES][TM_MAX_BLOCK_BYTES];
        const uint8_t *units[TM_LANES];
        TM_UNROLL for (size_t r = 0; r < TM_LANES; r++) {
            units[r] = w->rows[TM_LANES * side + r] + at;
            __builtin_prefetch(units[r] + 2 * w->block_stride);
        }
        for (size_t r = 0; count < TM_UNIT && r < TM_LANES; r++)
            units[r] = memcpy(memset(padded[r], 0, sizeof padded[r]), units[r],
                              (size_t)((count >> block_shift) * w->block_stride));
        tm_lane_weights read[READS];
        read_side(type, units, read);
        if (type->scaling == TM_ONE_SCALE) store_codes(read, true, type->centre, out, side);
        else store_codes(read, false, type->centre, out, side);
        store_multipliers(read, out, side);
    }
}
