// What the tile kernels share. A vector lane is a column of Y, and two vectors, its sides, are a
// panel. Activations are broadcast to every lane, so nothing is summed across lanes.
#pragma once

#include "base/size.h"
#include "kernels/matmul.h"
#include "simd/vector.h"

// Twelve sums, two vectors of weights, a broadcast and a product fill sixteen registers.
enum { TM_TILE_ROWS = 6, TM_TILE_COLUMNS = 2 * TM_LANES };
enum { TM_NARROW_UP_TO = TM_HAS_VNNI ? 127 : 24 * TM_EIGHTS };

// For a kernel that calls this `calls` times in a whole unit. Any address will do. A small batch
// has so few tiles that one request a call skips lines. On narrow vectors a second costs less than
// testing for that.
TM_INLINE void tm_prefetch_upcoming(tm_upcoming *upcoming, uint64_t calls) {
    const uint64_t step = (uint64_t)upcoming->bytes / calls;
    if (TM_EIGHTS == 1 && tm_asks_directly(upcoming->directly)) {
        __builtin_prefetch(upcoming->at);
        __builtin_prefetch(upcoming->at + step / 2);
    } else if (TM_EIGHTS == 1 || __builtin_expect(step <= TM_CACHE_LINE, 1)) {
        __builtin_prefetch(upcoming->at, 0, 2);
    } else {
        TM_KEEP_LOOP for (uint64_t line = 0; line < step; line += TM_CACHE_LINE) {
            if (upcoming->directly) __builtin_prefetch(upcoming->at + line);
            else __builtin_prefetch(upcoming->at + line, 0, 2);
        }
    }
    upcoming->at += step;
}

// In 16 bits both multiplies come before the adds, which then take the multipliers' ports less
// often.
TM_INLINE void tm_add_sides(const tm_ints w[2], tm_ints four, bool continues, bool started,
                            tm_ints sums[2]) {
#if TM_SUM_BITS == 16
    tm_ints products[2] = {tm_products(w[0], four), tm_products(w[1], four)};
    TM_PIN(products[0]);
    TM_PIN(products[1]);
    TM_UNROLL for (int side = 0; side < 2; side++) {
        if (continues) sums[side] = tm_accumulate16(sums[side], products[side]);
        else sums[side] = started ? tm_accumulate16(products[side], sums[side]) : products[side];
        TM_PIN(sums[side]);
    }
#else
    TM_UNROLL for (int side = 0; side < 2; side++) {
        sums[side] = continues || started ? tm_add_products(sums[side], w[side], four)
                                          : tm_products(w[side], four);
        TM_PIN(sums[side]);
    }
#endif
}

// Multiplies `steps` times four values of each row into `sums`, which it continues if `started`.
TM_INLINE void tm_tile_products(const tm_ints (*codes)[2], const int8_t *x, size_t x_row_bytes,
                                size_t steps, bool started, tm_ints sums[][2],
                                tm_upcoming *upcoming, size_t rows) {
    TM_UNROLL for (size_t step = 0; step < steps; step++) {
        if (step % 4 == 0) tm_prefetch_upcoming(upcoming, steps == 2 ? TM_UNIT / 8 : TM_UNIT / 16);
        tm_ints w[2] = {codes[step][0], codes[step][1]};
        TM_PIN(w[0]);
        TM_PIN(w[1]);
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            tm_ints four = tm_broadcast_bytes(x + row * x_row_bytes + 4 * step);
            TM_PIN(four);
            tm_add_sides(w, four, step > 0, started, sums[row]);
        }
    }
}

// Asks for the `part`th of `parts` of each row of the next tile of X, which outgrows the inner
// caches.
TM_INLINE void tm_prefetch_next_rows(const void *x, size_t row_bytes, size_t part, size_t parts,
                                     size_t rows) {
    if (TM_EIGHTS == 1) return;
    TM_UNROLL for (size_t row = 0; row < rows; row++) {
        __builtin_prefetch((const char *)x + (rows + row) * row_bytes + row_bytes / parts * part);
    }
}

// With registers to spare, a tile's totals stay in them between tm_open_totals and tm_close_totals.
enum { TM_ROOMY = TM_REGISTERS > 16 };

typedef struct tm_tile_totals {
    tm_floats held[TM_TILE_ROWS][2];
    float *memory;
} tm_tile_totals;

TM_INLINE void tm_open_totals(tm_tile_totals *totals, float *memory, size_t rows) {
    totals->memory = memory;
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        if (TM_ROOMY) totals->held[i / 2][i % 2] = tm_load_floats(memory + TM_LANES * i);
    }
}

TM_INLINE tm_floats tm_get_total(const tm_tile_totals *totals, size_t row, size_t side) {
    return TM_ROOMY ? totals->held[row][side]
                    : tm_load_floats(totals->memory + TM_LANES * (2 * row + side));
}

TM_INLINE tm_floats tm_add_scaled(tm_floats total, tm_floats value, tm_floats scale) {
    return TM_ROOMY ? tm_accumulate(total, value, scale) : tm_fma(value, scale, total);
}

TM_INLINE void tm_put_total(tm_tile_totals *totals, size_t row, size_t side, tm_floats total) {
    if (TM_ROOMY) totals->held[row][side] = total;
    else tm_store_floats(totals->memory + TM_LANES * (2 * row + side), total);
}

TM_INLINE void tm_close_totals(const tm_tile_totals *totals, size_t rows) {
    TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
        if (TM_ROOMY) tm_store_floats(totals->memory + TM_LANES * i, totals->held[i / 2][i % 2]);
    }
}

// Call it after each block. What has no register is otherwise copied to the stack and back.
TM_INLINE void tm_keep_in_memory(const void *values) {
    if (!TM_ROOMY) __asm__ volatile("" : : "r"(values) : "memory");
}

TM_INLINE void tm_tile_add(float *totals, size_t row, size_t side, tm_floats value, float scale) {
    float *total = totals + TM_LANES * (2 * row + side);
    tm_store_floats(total, tm_fma(value, tm_set_float(scale), tm_load_floats(total)));
}

// Defines a tile function from an inline one, which may be followed by its first arguments.
#define TM_TILE_FUNCTION(...) static TM_SHARED_TILE_FUNCTION(__VA_ARGS__)
#define TM_SHARED_TILE_FUNCTION(name, most_rows, ...)                                              \
    void name(const void *w, const void *x, int64_t count, int rows, float *totals,                \
              const tm_upcoming *upcoming) {                                                       \
        tm_upcoming own = *upcoming, *ahead = &own;                                                \
        TM_WITH_ROWS(rows, most_rows, __VA_ARGS__, w, x, count, totals, ahead);                    \
    }

// Defines a tile function that calls `heavy` if the `flag` of any row's unit holds, and otherwise
// `light`. Both must give the other rows the same bits.
#define TM_TILE_BY_WEIGHT(name, activations, flag, light, heavy)                                   \
    static void name(const void *w, const void *x, int64_t count, int rows, float *totals,         \
                     const tm_upcoming *upcoming) {                                                \
        bool is_heavy = false;                                                                     \
        for (int row = 0; row < rows; row++) is_heavy |= ((const activations *)x)[row].flag;       \
        (is_heavy ? (heavy) : (light))(w, x, count, rows, totals, upcoming);                       \
    }

// Takes the including file's `panel` and `unpack_SUFFIX`.
#define TM_TILE_KERNEL(suffix, type_id, activations, most_rows, tile_function)                     \
    const tm_kernel TM_OWN(tile_##suffix) = {.name = "tile",                                       \
                                             .type = (type_id),                                    \
                                             .isa = TM_TARGET_ISA,                                 \
                                             .format = &(activations),                             \
                                             .rows = (most_rows),                                  \
                                             .columns = TM_TILE_COLUMNS,                           \
                                             .small_batch = TM_NARROW_UP_TO,                       \
                                             .unpacked_bytes = sizeof(panel),                      \
                                             .unpack = unpack_##suffix,                            \
                                             .tile = (tile_function)}
