#include "ops/rope.h"

#include <math.h>

#include "types/half.h"

static int coordinate_of(const tm_rope_settings *rope, int64_t pair) {
    if (!rope->has_sections) return 0;
    const int32_t *sections = rope->sections;
    int64_t place = pair % ((int64_t)sections[0] + sections[1] + sections[2] + sections[3]);
    if (rope->interleaves_sections) return place / 3 < sections[place % 3] ? (int)(place % 3) : 3;
    int coordinate = 0;
    while (place >= sections[coordinate]) place -= sections[coordinate++];
    return coordinate;
}

// The pair that makes so many turns over the trained context.
static float pair_with_turns(const tm_rope_settings *rope, float turns) {
    return (float)rope->rotated * logf((float)rope->trained_context / (turns * 2 * (float)M_PI)) /
           (2 * logf(rope->base));
}

// The angles are formed in F32 and in ggml's order. At a large position the rounding is a visible
// share of a turn, and a cache that the host has filled or shifted has the host's.
void tm_rope_angles(const void *parameters, char *const *rows) {
    const tm_rope_settings *rope = parameters;
    const int64_t pairs = rope->rotated / 2;
    const float ratio = powf(rope->base, -2.0F / (float)rope->rotated);
    const int64_t copies = 1 + rope->pairs_neighbours;
    float *cosines = (float *)rows[0], *sines = cosines + copies * pairs, angles[4] = {0};
    for (int i = 0; i < (rope->has_sections ? 4 : 1); i++)
        angles[i] = (float)(int32_t)tm_load_u32(rows[1] + i * rope->coordinate_stride);
    float size = rope->attention_factor, low = 0, high = 0;
    if (rope->extrapolation != 0) {
        size *= 1 + 0.1F * logf(1 / rope->frequency_scale);
        low = pair_with_turns(rope, rope->fast_turns);
        high = pair_with_turns(rope, rope->slow_turns);
        low = fmaxf(0, rope->rounds_range ? floorf(low) : low);
        high = fminf((float)(rope->rotated - 1), rope->rounds_range ? ceilf(high) : high);
    }
    for (int64_t pair = 0; pair < pairs; pair++) {
        const float factor = rope->has_factors ? ((const float *)rows[2])[pair] : 1;
        const float unscaled = angles[coordinate_of(rope, pair)] / factor;
        float angle = rope->frequency_scale * unscaled;
        if (rope->extrapolation != 0) {
            const float along = ((float)pair - low) / fmaxf(0.001F, high - low);
            const float share = (1 - fminf(1, fmaxf(0, along))) * rope->extrapolation;
            angle = angle * (1 - share) + unscaled * share;
        }
        const int64_t first = copies * pair, last = first + copies - 1;
        cosines[first] = cosines[last] = cosf(angle) * size;
        sines[last] = sinf(angle) * size;
        if (first < last) sines[first] = -sines[last];
        for (int i = 0; i < 4; i++) angles[i] *= ratio;
    }
}
