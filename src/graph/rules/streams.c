// Hyper-connections keep several residual streams for each token. A block reads a weighted sum of
// them, and its result is added to each, after they have been mixed with each other.
#include "graph/rules.h"
#include "ops/mixing.h"

enum { PIECE = 512 };

static void run_on(tm_row_function *function, int64_t length, float a, void *y, void *x, void *z) {
    function(&(tm_row_shape){length, a, 0}, (char *[]){y, x, z});
}

// As tm_mix, where each value's weight is the sigmoid of a gate.
static void mix_gated(const void *parameters, char *const *rows) {
    const tm_mixing *own = parameters;
    const tm_op_kernels *kernels = own->kernels;
    for (int64_t at = 0; at < own->length; at += PIECE) {
        const int64_t count = tm_min(PIECE, own->length - at);
        float sum[PIECE] = {0}, term[PIECE];
        for (int64_t i = 0; i < own->count; i++) {
            run_on(kernels->sigmoid, count, 0, term,
                   (float *)(rows[2] + i * own->weight_stride) + at, NULL);
            run_on(kernels->multiply, count, 0, term, term,
                   (float *)(rows[1] + i * own->stride) + at);
            run_on(kernels->add, count, 0, sum, sum, term);
        }
        run_on(kernels->scale, count, own->scale, (float *)rows[0] + at, sum, NULL);
    }
}

// The rows are the result, a stream, the block's result and its one weight.
static void add_weighed(const void *parameters, char *const *rows) {
    const tm_mixing *own = parameters;
    for (int64_t at = 0; at < own->length; at += PIECE) {
        const int64_t count = tm_min(PIECE, own->length - at);
        float term[PIECE];
        run_on(own->kernels->multiply_scalar, count, 0, term, (float *)rows[2] + at, rows[3]);
        run_on(own->kernels->add, count, 0, (float *)rows[0] + at, (float *)rows[1] + at, term);
    }
}

// Whose rows are so many bytes long, and move along the step's first two axes by these strides.
static tm_operand operand(tm_builder *builder, const gg_tensor *tensor, int64_t bytes,
                          int64_t first, int64_t second) {
    return (tm_operand){{tm_span_of(builder, tensor).at, bytes}, {first, second}};
}

// Of all streams of one token.
static int64_t token_bytes(const gg_tensor *streams) {
    return gg_row_span(streams) + (streams->extents[1] - 1) * gg_stride(streams, 1);
}

static bool is_understood(const tm_builder *builder, const gg_tensor *y, const gg_tensor *streams) {
    const tm_ggml_host *host = builder->index.host;
    for (int i = 0; i < 4; i++)
        if (y->sources[i] && y->sources[i]->type != TUNEMUL_F32) return false;
    return host->is_tested && host->build.version >= TM_GGML_VERSION(1, 0, 0) &&
           gg_has_float_rows(y) && gg_has_float_rows(y->sources[0]) && gg_has_float_rows(streams) &&
           streams->extents[1] <= TM_MOST_MIXED_ROWS;
}

bool tm_rule_read_streams(tm_builder *builder, tm_value *node) {
    enum { SCALE, IS_GATED, PARAMETERS };
    const gg_tensor *y = node->tensor, *x = y->sources[0], *weights = y->sources[1];
    const bool is_gated = y->parameters[IS_GATED] != 0;
    if (!gg_uses_only(y, 2, PARAMETERS) || !is_understood(builder, y, x) ||
        (is_gated && !gg_has_float_rows(weights)))
        return false;
    const tm_mixing own = {builder->kernels,
                           x->extents[1],
                           x->extents[0],
                           gg_stride(x, 1),
                           gg_stride(weights, is_gated),
                           gg_float_parameter(y, SCALE)};
    tm_step step =
        tm_step_over(builder, y, "read streams", is_gated ? mix_gated : tm_mix, &own, sizeof own);
    step.row_cost *= own.count;
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = operand(builder, x, token_bytes(x), gg_stride(x, 2), 0);
    step.operands[2] =
        operand(builder, weights, is_gated ? token_bytes(weights) : gg_row_span(weights),
                gg_stride(weights, 1 + is_gated), 0);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}

bool tm_rule_write_streams(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *x = y->sources[0], *old = y->sources[1];
    const gg_tensor *weights = y->sources[2], *mixes = y->sources[3];
    if (!gg_uses_only(y, 4, 0) || !is_understood(builder, y, old)) return false;
    const tm_mixing own = {builder->kernels,
                           old->extents[1],
                           old->extents[0],
                           gg_stride(old, 1),
                           mixes ? gg_stride(mixes, 1) : 0,
                           1};
    tm_step step = tm_step_over(builder, y, "mix streams", tm_mix, &own, sizeof own);
    step.operands[0] = tm_rows_of(builder, y);
    if (mixes) {
        step.operands[1] = operand(builder, old, token_bytes(old), 0, gg_stride(old, 2));
        step.operands[2] =
            operand(builder, mixes, (own.count - 1) * own.weight_stride + (int64_t)sizeof(float),
                    gg_stride(mixes, 0), gg_stride(mixes, 2));
        tm_schedule_add_step(builder->schedule, &step);
    }
    step.name = "write streams";
    step.function = add_weighed;
    step.operands[1] = tm_rows_of(builder, mixes ? y : old);
    step.operands[2] = operand(builder, x, gg_row_span(x), 0, gg_stride(x, 1));
    step.operands[3] =
        operand(builder, weights, sizeof(float), gg_stride(weights, 0), gg_stride(weights, 1));
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
