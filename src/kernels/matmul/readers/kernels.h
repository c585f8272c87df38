// What a type's file includes when it is compiled for an instruction set, as TM_READER_HEADER.
#pragma once

#include "kernels/matmul/readers/dot.h"
#include "kernels/matmul/readers/fields.h"
#include "kernels/matmul/readers/tile.h"

#if defined(TM_HAS_DOTS)
#define TM_READER_DOT(suffix, type_id, blocks, scaling, centre, index)                             \
    TM_INLINE void read_for_dot(tm_units units, tm_lane_weights *w) {                              \
        read_unit(units, w);                                                                       \
        if ((scaling) == TM_RUN_FACTORS) tm_join_factors(scaling, w);                              \
    }                                                                                              \
    TM_READER_MULTIPLY(multiply, scaling, centre, .read = NULL)                                    \
    TM_DOT_KERNEL(suffix, type_id, blocks,                                                         \
                  (scaling) == TM_ONE_SCALE ? &TM_OWN(ordered_lane_format) : &TM_OWN(lane_format), \
                  8, index, read_for_dot, multiply);
#else
#define TM_READER_DOT(...)
#endif

// Defines both kernels from the file's `read_unit`. `blocks` is how many make a unit, and the rest
// are as in tm_reader.
#define TM_READER(suffix, type_id, blocks, scaling, centre, largest, index)                        \
    _Static_assert((blocks) * sizeof(tm_##suffix) <= TM_MAX_BLOCK_BYTES, "pad longer units");      \
    _Static_assert((largest) <= (TM_HAS_UNIT_SCALE(scaling) ? 63                                   \
                                 : TM_BY_GROUPS(scaling)    ? 32                                   \
                                                            : 16),                                    \
                   "its 16-bit sums may not fit");                                                 \
    static const tm_reader reader = {scaling, centre, largest, index, read_unit};                  \
    TM_READER_DOT(suffix, type_id, blocks, scaling, centre, index)                                 \
    static void unpack(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {          \
        TM_OWN(unpack_read)(&reader, w, first, count, out);                                        \
    }                                                                                              \
    const tm_kernel TM_OWN(tile_##suffix) = {.name = "tile",                                       \
                                             .type = (type_id),                                    \
                                             .isa = TM_TARGET_ISA,                                 \
                                             .format = TM_HAS_UNIT_SCALE(scaling)                  \
                                                           ? &TM_OWN(plain_unit_format)            \
                                                           : &TM_OWN(plain_run_format),            \
                                             .rows = TM_PRODUCT_ROWS,                              \
                                             .columns = TM_TILE_COLUMNS,                           \
                                             .small_batch = TM_NARROW_UP_TO,                       \
                                             .unpacked_bytes = sizeof(tm_read_panel),              \
                                             .unpack = unpack,                                     \
                                             .tile = TM_READ_TILE(scaling)}
