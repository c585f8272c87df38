// RoPE as a step, with one table of angles for all the layers that have the same settings.
#include "ops/rope.h"

#include "graph/copies.h"
#include "graph/rules.h"

enum {
    ROTATED = 1,
    MODE,
    KEEPS_FRACTIONS,
    CONTEXT,
    BASE,
    SCALE,
    EXTRAPOLATION,
    FACTOR,
    FAST,
    SLOW
};
enum { SECTIONS = 11, SKIPPED = 15 };
enum { NEIGHBOURS = 0, HALVES = 2, IN_SECTIONS = 8, INTERLEAVED = 40 };

static bool read_settings(const gg_tensor *node, tm_rope_settings *rope) {
    const int32_t *given = node->parameters, mode = given[MODE];
    const gg_tensor *positions = node->sources[1], *factors = node->sources[2];
    *rope = (tm_rope_settings){.rotated = given[ROTATED],
                               .trained_context = given[CONTEXT],
                               .base = gg_float_parameter(node, BASE),
                               .frequency_scale = gg_float_parameter(node, SCALE),
                               .attention_factor = gg_float_parameter(node, FACTOR),
                               .extrapolation = gg_float_parameter(node, EXTRAPOLATION),
                               .fast_turns = gg_float_parameter(node, FAST),
                               .slow_turns = gg_float_parameter(node, SLOW),
                               .rounds_range = given[KEEPS_FRACTIONS] == 0,
                               .has_sections = mode == IN_SECTIONS || mode == INTERLEAVED,
                               .interleaves_sections = mode == INTERLEAVED,
                               .coordinate_stride = node->extents[2] * (int64_t)sizeof(int32_t),
                               .has_factors = factors != NULL,
                               .pairs_neighbours = mode == NEIGHBOURS};
    int64_t in_sections = 0;
    for (int i = 0; i < 4; i++) {
        in_sections += rope->sections[i] = given[SECTIONS + i];
        if (rope->sections[i] < 0) return false;
    }
    return gg_uses_only(node, 3, SKIPPED + 1) && given[0] == 0 && rope->rotated > 0 &&
           rope->rotated % 2 == 0 && given[SKIPPED] >= 0 &&
           given[SKIPPED] + rope->rotated <= node->extents[0] &&
           (rope->has_sections ? in_sections > 0 : mode == NEIGHBOURS || mode == HALVES) &&
           positions->type == GG_TYPE_I32 && gg_is_contiguous(positions) &&
           (!factors || gg_has_float_rows(factors));
}

// A row for each token.
static tm_span angles_of(tm_builder *builder, const tm_value *node, const tm_rope_settings *rope) {
    const gg_tensor *positions = node->tensor->sources[1], *factors = node->tensor->sources[2];
    struct {
        int32_t parameters[SKIPPED + 1];
        const gg_tensor *factors;
        int64_t factor_writes;
    } purpose = {{0}, factors, factors ? tm_source(builder, node, 2)->root->planned.writes : 0};
    memcpy(purpose.parameters, node->tensor->parameters, SKIPPED * sizeof(int32_t));
    tm_memo *memo = tm_memo_of(builder, positions, &purpose, sizeof purpose);
    if (!memo || memo->span.bytes > 0) return memo ? memo->span : (tm_span){0};
    const int64_t tokens = node->tensor->extents[2], bytes = tm_rope_angle_bytes(rope);
    memo->span = tm_schedule_buffer(builder->schedule, tokens * bytes);
    const int64_t position_bytes = 4 + (rope->has_sections ? 3 * rope->coordinate_stride : 0);
    tm_schedule_add_step(
        builder->schedule,
        &(tm_step){"angles",
                   tm_rope_angles,
                   rope,
                   sizeof *rope,
                   {tokens, 1, 1},
                   .row_cost = 32 * rope->rotated, // for the sines
                   .tokens = builder->tokens,
                   .operands = {{{memo->span.at, bytes}, {bytes}},
                                {{tm_span_of(builder, positions).at, position_bytes}, {4}},
                                {.row = tm_span_of(builder, factors)}}});
    return memo->span;
}

bool tm_rule_rope(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *x = y->sources[0];
    tm_rope_settings rope;
    if (!gg_has_float_rows(x) || !gg_has_float_rows(y) || !read_settings(y, &rope)) return false;
    // Ollama's ggml gives the pairs beyond a section's end another coordinate.
    if (rope.interleaves_sections && !builder->index.host->is_tested) return false;
    const int64_t bytes = rope.rotated * (int64_t)sizeof(float);
    const tm_row_shape shape = {.length = rope.rotated};
    tm_step step = tm_step_over(builder, y, "rope",
                                rope.pairs_neighbours ? builder->kernels->rotate_neighbours
                                                      : builder->kernels->rotate_halves,
                                &shape, sizeof shape);
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, x);
    const int64_t angle_bytes = tm_rope_angle_bytes(&rope);
    step.operands[2] =
        (tm_operand){{angles_of(builder, node, &rope).at, angle_bytes}, {0, angle_bytes, 0}};
    if (rope.rotated < y->extents[0]) {
        tm_add_copy(builder, y, step.operands[0], x);
        const int64_t skipped = y->parameters[SKIPPED] * (int64_t)sizeof(float);
        step.operands[0].row = (tm_span){tm_address_plus(step.operands[0].row.at, skipped), bytes};
        step.operands[1] = step.operands[0];
    }
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
