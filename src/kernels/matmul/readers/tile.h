// The tile kernels that are built on readers. Every type unpacks to the same panel.
#pragma once

#include "kernels/matmul/readers/reader.h"
#include "kernels/matmul/sums32/products.h"

// Added to the levels in a panel. With 64, two products cannot saturate a 16-bit sum, and a
// code has the seven bits that are soonest made into bf16.
enum { TM_READ_BIAS = TM_SUM_BITS == 16 || TM_LANE_VALUES == 2 ? 64 : TM_CODE_BIAS };

// Where sums have 16 bits, the multiply that widens them applies the factors.
#define TM_WEIGHS_SUMS(scaling) (TM_SUM_BITS == 16 && TM_HAS_UNIT_SCALE(scaling))

typedef struct tm_read_panel {
    _Alignas(64) tm_ints codes[TM_UNIT / 4][2];
    // For each run, or each group: the factor if that weighs the sums, and else the whole scale.
    tm_column_values multipliers[16];
    tm_floats scale[2];
    int largest_level;
    bool by_groups;
} tm_read_panel;

// Values in their order. A centring is a lane of sums that cancels TM_READ_BIAS.
typedef struct tm_plain_activations {
    _Alignas(64) int8_t codes[TM_UNIT];
    int32_t group_centring[16], run_centring[8];
    union {
        float run_scales[8];
        struct {
            float scale;
            // The largest total of magnitudes that meet in a 16-bit sum: of a group; of a run.
            int32_t group_load, run_load;
        };
    };
} tm_plain_activations;

// First groups come before second ones.
TM_INLINE const int32_t *tm_plain_centring(const tm_plain_activations *x, bool by_groups,
                                           size_t part) {
    return by_groups ? &x->group_centring[part / 2 + part % 2 * 8] : &x->run_centring[part];
}

// With one scale, and with one for each run, as ggml has for the same types.
extern const tm_format TM_OWN(plain_unit_format), TM_OWN(plain_run_format);

void TM_OWN(unpack_read)(const tm_reader *type, const tm_panel_rows *w, int64_t first,
                         int64_t count, tm_read_panel *out);

typedef void tm_tile_function(const void *unpacked, const void *x, int64_t count, int rows,
                              float *totals, const tm_upcoming *upcoming);

tm_tile_function TM_OWN(tile_run_scales), TM_OWN(tile_group_scales);
#if TM_SUM_BITS == 16
tm_tile_function TM_OWN(tile_weighed);
#define TM_UNIT_SCALE_TILE(scaling) TM_OWN(tile_weighed)
#else
tm_tile_function TM_OWN(tile_run_factors), TM_OWN(tile_group_factors);
#define TM_UNIT_SCALE_TILE(scaling)                                                                \
    (TM_BY_GROUPS(scaling) ? TM_OWN(tile_group_factors) : TM_OWN(tile_run_factors))
#endif

#define TM_READ_TILE(scaling)                                                                      \
    ((scaling) == TM_RUN_SCALES     ? TM_OWN(tile_run_scales)                                      \
     : (scaling) == TM_GROUP_SCALES ? TM_OWN(tile_group_scales)                                    \
                                    : TM_UNIT_SCALE_TILE(scaling))
