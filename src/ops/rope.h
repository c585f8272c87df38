// Rotary position embedding. A token's angles are the same in every head and layer, so they are a
// step of their own.
#pragma once

#include "runtime/step.h"

typedef struct tm_rope_settings {
    int64_t rotated; // values of each head; even
    int64_t trained_context;
    float base, frequency_scale, attention_factor;
    // YaRN: how much of it, and the turns over that context between which it fades in.
    float extrapolation, fast_turns, slow_turns;
    bool rounds_range;
    // A position may have four coordinates, each for so many pairs, in runs or taking turns.
    int32_t sections[4];
    bool has_sections, interleaves_sections;
    int64_t coordinate_stride;
    bool has_factors, pairs_neighbours;
} tm_rope_settings;

static inline int64_t tm_rope_angle_bytes(const tm_rope_settings *rope) {
    return (1 + rope->pairs_neighbours) * rope->rotated * (int64_t)sizeof(float);
}

// Its rows are the result, a position, and any factors that divide the frequencies. It sets the
// cosines of a token's pairs, and then their sines. For pairs of neighbours each is there twice,
// and the first of each two sines is negated.
tm_row_function tm_rope_angles;
