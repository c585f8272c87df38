// Dot kernels for q4_K and q5_K on AVX2, where those of dots/ are short of instructions from batch
// 3 on. As in a tile, a lane is a column of Y and a unit of X has one scale, so that eight columns
// share each step in floats. But the codes go from memory straight to the multiplies. The integers
// are the tile's, and are scaled in its order, so a row has the same bits at every batch.
#include "kernels/matmul/groups.h"
#include "kernels/matmul/quantize.h"
#include "kernels/matmul/tile.h"

// With more rows, the tile is as fast.
enum { ROWS = 6, FIVE_BIT_ROWS = 4, UNITS_AHEAD = 8 };

#define EACH_ROW TM_UNROLL for (size_t row = 0; row < rows; row++)

typedef struct activations {
    _Alignas(64) int8_t codes[TM_UNIT];
    int16_t run_sums[8];
    float scale;
} activations;

static void prepare(const float *x, int64_t count, void *unit) {
    (void)count;
    activations *out = unit;
    out->scale = tm_largest_magnitude(x, TM_UNIT) * (1.0F / 127);
    for (size_t i = 0; i < TM_UNIT; i += 32)
        tm_store(out->codes + i, tm_quantize(x + i, 1 / out->scale));
    tm_ints lanes[8];
    tm_transpose_blocks(out->codes, lanes);
    const tm_ints sums = tm_lane_totals(tm_sum_bytes(lanes, 8));
    _mm_storeu_si128((void *)out->run_sums, _mm_packs_epi32(_mm256_castsi256_si128(sums),
                                                            _mm256_extracti128_si256(sums, 1)));
}

static const tm_format format = {sizeof(activations), prepare};

// Eight rows of a panel at some unit, and the first of the eight units that are asked for
// meanwhile.
typedef struct side {
    const uint8_t *rows[8];
    size_t at;
    const uint8_t *ahead;
    int64_t row_stride;
    bool directly;
} side;

TM_INLINE size_t block_bytes(bool five_bits) {
    return five_bits ? sizeof(tm_q5_k) : sizeof(tm_q4_k);
}

TM_INLINE void prefetch_two_units(const side *w, size_t first, bool five_bits, bool directly) {
    TM_UNROLL for (int64_t i = 0; i < 2; i++) {
        const uint8_t *unit = w->ahead + ((int64_t)first + i) * w->row_stride;
        TM_UNROLL for (size_t line = 0; line < block_bytes(five_bits); line += TM_CACHE_LINE) {
            if (directly) __builtin_prefetch(unit + line);
            else __builtin_prefetch(unit + line, 0, 2);
        }
    }
}

// Each lane's two words get its bytes `first` and `second`.
TM_INLINE tm_ints pick_words(tm_ints bytes, size_t first, size_t second) {
    const int a = (int)(0x80008000 | second << 16 | first), b = a + 0x40004, c = b + 0x40004,
              d = c + 0x40004;
    return tm_look_up(bytes, tm_set_eight(a, b, c, d, a, b, c, d));
}

// Multiplies four codes of each column by four values of each row, and adds that to the sums if
// those are `started`.
TM_INLINE void add_step(tm_ints codes, const int8_t *values, bool started, tm_ints sums[ROWS],
                        size_t rows) {
    TM_PIN(codes);
    EACH_ROW {
        const tm_ints four = tm_broadcast_bytes(values + row * sizeof(activations));
        sums[row] = started ? tm_add_products(sums[row], codes, four) : tm_products(codes, four);
        TM_PIN(sums[row]);
    }
}

// Two runs, whose codes share their bytes. A 16-bit sum holds 16 products of four bits,
// 16 * 15 * 127 = 30480, but only 8 of five.
TM_INLINE void add_runs(bool five_bits, const side *w, size_t at, tm_ints fifths[8],
                        const tm_ints factors[2], const int8_t *values, tm_ints dots[ROWS],
                        size_t rows) {
    const size_t steps = five_bits ? 4 : 8;
    TM_UNROLL for (size_t first = 0; first < 8; first += steps) {
        tm_ints bytes[8], sums[ROWS];
        TM_UNROLL for (size_t run = 0; run < 2; run++) {
            TM_UNROLL for (size_t s = first; s < first + steps; s++) {
                if (run == 0 && s % 4 == 0) tm_load_transposed(w->rows, at + 4 * s, bytes + s);
                tm_ints codes = run ? tm_high_nibbles(bytes[s]) : tm_low_nibbles(bytes[s]);
                if (five_bits) codes = tm_or(codes, tm_move_bits(fifths[s], (int)run, 4, 16));
                if (five_bits && run) fifths[s] = tm_shr16(fifths[s], 2);
                add_step(codes, values + 32 * run + 4 * s, s > first, sums, rows);
            }
            EACH_ROW {
                dots[row] = tm_add32(dots[row], tm_weigh(sums[row], factors[run]));
                TM_PIN(dots[row]);
            }
        }
    }
}

TM_INLINE void add_scaled(const tm_group_scales *scales, const tm_ints dots[ROWS],
                          const activations *x, float *totals, size_t rows) {
    tm_ints minimums[4];
    TM_UNROLL for (size_t i = 0; i < 4; i++) minimums[i] =
        pick_words(scales->minimums[i / 2], i % 2 * 2, i % 2 * 2 + 1);
    EACH_ROW {
        tm_ints sum = tm_set32(0);
        TM_UNROLL for (size_t i = 0; i < 4; i++) sum =
            tm_add32(sum, tm_weigh(minimums[i], tm_broadcast_bytes(x[row].run_sums + 2 * i)));
        const tm_floats value = tm_fnma(tm_to_floats(sum), scales->minimum_scale,
                                        tm_mulf(tm_to_floats(dots[row]), scales->scale));
        tm_tile_add(totals, row, 0, value, x[row].scale);
    }
}

TM_INLINE void add_unit(bool five_bits, const side *w, const activations *x, float *totals,
                        size_t rows) {
    const size_t nibbles =
        w->at + (five_bits ? offsetof(tm_q5_k, nibbles) : offsetof(tm_q4_k, nibbles));
    tm_group_scales scales;
    tm_ints dots[ROWS], factors[8], fifths[8];
    tm_scales_q4_k(w->rows, w->at, &scales);
    TM_UNROLL for (size_t i = 0; i < 8; i++) factors[i] =
        pick_words(scales.factors[i / 4], i % 4, i % 4);
    TM_UNROLL for (size_t s = 0; s < 8; s += 4) {
        if (five_bits)
            tm_load_transposed(w->rows, w->at + offsetof(tm_q5_k, fifth_bits) + 4 * s, fifths + s);
    }
    EACH_ROW dots[row] = tm_set32(0);
    TM_KEEP_LOOP for (size_t pair = 0; pair < 4; pair++) {
        if (w->directly) prefetch_two_units(w, 2 * pair, five_bits, true);
        else prefetch_two_units(w, 2 * pair, five_bits, false);
        add_runs(five_bits, w, nibbles + 32 * pair, fifths, factors + 2 * pair,
                 (const int8_t *)x + 64 * pair, dots, rows);
    }
    add_scaled(&scales, dots, x, totals, rows);
}

// Near its end, each row asks for the start of the one that takes its lane next.
TM_INLINE void dot_rows(bool five_bits, const tm_panel_rows *panel, int64_t k, const char *x,
                        int64_t x_unit_stride, float *totals, size_t rows) {
    const int64_t units = k / TM_UNIT, lead = tm_min(units, UNITS_AHEAD),
                  bytes = (int64_t)block_bytes(five_bits);
    memset(totals, 0, rows * TM_PANEL * sizeof *totals);
    TM_KEEP_LOOP for (size_t first = 0; first < TM_PANEL; first += 8) {
        side w = {.ahead = panel->rows[first] + lead * bytes,
                  .row_stride = panel->row_stride,
                  .directly = panel->core->prefetch_level == 1};
        memcpy(w.rows, panel->rows + first, sizeof w.rows);
        TM_KEEP_LOOP for (int64_t unit = 0; unit < units; unit++) {
            if (unit + lead == units)
                w.ahead = first == 0 ? panel->rows[8] : panel->rows[0] + panel->ahead;
            add_unit(five_bits, &w, (const void *)(x + unit * x_unit_stride), totals + first, rows);
            w.at += (size_t)bytes;
            w.ahead += bytes;
        }
    }
}

#define KERNEL(suffix, type_id, five_bits, most_rows)                                              \
    static void dot_##suffix(const tm_panel_rows *w, int64_t k, const void *x,                     \
                             int64_t x_unit_stride, int rows, float *totals) {                     \
        TM_WITH_ROWS(rows, most_rows, dot_rows, five_bits, w, k, x, x_unit_stride, totals);        \
    }                                                                                              \
    const tm_kernel TM_OWN(dot_##suffix) = {.name = "dot",                                         \
                                            .type = (type_id),                                     \
                                            .isa = TM_TARGET_ISA,                                  \
                                            .format = &format,                                     \
                                            .rows = (most_rows),                                   \
                                            .columns = TM_PANEL,                                   \
                                            .small_batch = (most_rows),                            \
                                            .dot = dot_##suffix}

KERNEL(q4_k, TUNEMUL_Q4_K, false, ROWS);
KERNEL(q5_k, TUNEMUL_Q5_K, true, FIVE_BIT_ROWS);
