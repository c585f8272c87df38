// A reader turns a unit of one row of weights into small integers and scales. The dot and the tile
// kernel of its type follow from that, for every instruction set.
//
// It lies in its type's file, as `read_unit`, and sets the fields of tm_lane_weights that its
// tm_scaling names. A run is 32 weights and a group 16. Lane b of codes[s] gets weights 4s to
// 4s + 3 of run b, as their levels plus a centre that makes them positive.
#pragma once

#include "kernels/matmul/dots/dot.h"

typedef enum tm_scaling {
    TM_ONE_SCALE,     // `scale`, the same in all lanes. Here codes[s] is run s, as it lies
    TM_RUN_FACTORS,   // that, times factors[0], in the form of tm_weigh
    TM_GROUP_FACTORS, // that, times factors[0] or factors[1], for a run's two groups
    TM_RUN_SCALES,    // each lane's own `scale`
    TM_GROUP_SCALES,  // each lane's `scale` for its first group, and `second_scale`
} tm_scaling;

#define TM_BY_GROUPS(scaling) ((scaling) == TM_GROUP_FACTORS || (scaling) == TM_GROUP_SCALES)
#define TM_HAS_UNIT_SCALE(scaling) ((scaling) <= TM_GROUP_FACTORS)

typedef struct tm_reader {
    tm_scaling scaling;
    int centre;           // 32 or 64; for runs also 16; without factors, also up to 8
    int largest;          // of the levels' magnitudes
    tm_lane_index *index; // may be NULL
    tm_lane_unpack *read;
} tm_reader;

// In 32-bit sums a factor would cost a slow multiply for each row of X, so it joins the scale.
TM_INLINE void tm_join_factors(tm_scaling scaling, tm_lane_weights *w) {
    if (TM_SUM_BITS == 16 || scaling == TM_ONE_SCALE || !TM_HAS_UNIT_SCALE(scaling)) return;
    if (scaling == TM_GROUP_FACTORS)
        w->second_scale = tm_mulf(w->scale, tm_to_floats(w->factors[1]));
    w->scale = tm_mulf(w->scale, tm_to_floats(w->factors[0]));
}
