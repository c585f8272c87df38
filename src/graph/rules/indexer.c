// Sparse attention scores its keys and chooses the best, as in DeepSeek-V3.2 and GLM-5.
#include "ops/indexer.h"

#include "graph/rules.h"

enum { QUERIES, KEYS, WEIGHTS, MASK, SOURCES };

static tm_head_rows rows_along(const gg_tensor *tensor, int axis) {
    return (tm_head_rows){tensor->type, NULL, gg_stride(tensor, axis), gg_stride(tensor, 1),
                          gg_broadcast_stride(tensor, 3)};
}

#define ACCESS(field, tensor, writes)                                                              \
    ((tm_access){offsetof(tm_indexer, field), tm_span_of(builder, tensor), writes})

bool tm_rule_indexer(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor;
    if (!builder->index.host->is_tested ||
        builder->index.host->build.version < TM_GGML_VERSION(1, 0, 0) ||
        !gg_uses_only(y, SOURCES, 0))
        return false;
    const gg_tensor *q = y->sources[QUERIES], *k = y->sources[KEYS];
    const gg_tensor *weights = y->sources[WEIGHTS], *mask = y->sources[MASK];
    tm_indexer indexer = {.tokens = q->extents[2],
                          .heads = q->extents[1],
                          .keys = k->extents[2],
                          .length = q->extents[0],
                          .sequences = q->extents[3],
                          .q = rows_along(q, 2),
                          .k = rows_along(k, 2),
                          .weights = rows_along(weights, 1),
                          .mask = rows_along(mask, 1),
                          .out = rows_along(y, 1)};
    const tm_isa isa = builder->policy->tuner->machine.isa;
    if (!gg_has_float_rows(y) || !gg_has_float_rows(q) || !gg_has_float_rows(weights) ||
        !gg_has_dense_rows(k) || mask->type != TUNEMUL_F16 || !gg_has_dense_rows(mask) ||
        (mask->extents[3] != 1 && mask->extents[3] != indexer.sequences) ||
        !tm_indexer_supported(&indexer, isa))
        return false;
    tm_job job = tm_indexer_job(&indexer, isa, tm_schedule_workers(builder->schedule));
    const tm_access accesses[] = {
        ACCESS(out.data, y, TM_WRITES), ACCESS(q.data, q, TM_READS), ACCESS(k.data, k, TM_READS),
        ACCESS(weights.data, weights, TM_READS), ACCESS(mask.data, mask, TM_READS)};
    memcpy(job.accesses, accesses, sizeof accesses);
    tm_schedule_add(builder->schedule, &job);
    return true;
}

// ggml promises no order, but only here is it sure that nothing depends on one.
bool tm_rule_best_keys(tm_builder *builder, tm_value *node) {
    const gg_tensor *y = node->tensor, *scores = y->sources[0];
    if (!tm_value_is(tm_source(builder, node, 0), "LIGHTNING_INDEXER") || !gg_uses_only(y, 1, 0) ||
        y->type != GG_TYPE_I32 || !gg_has_dense_rows(y) || !gg_has_float_rows(scores) ||
        y->extents[0] > scores->extents[0] || scores->extents[0] > INT32_MAX)
        return false;
    const tm_best_keys sizes = {scores->extents[0], y->extents[0]};
    tm_step step = tm_step_over(builder, y, "best keys", tm_choose_best_keys, &sizes, sizeof sizes);
    step.row_cost = 8 * sizes.keys;
    step.operands[0] = tm_rows_of(builder, y);
    step.operands[1] = tm_rows_of(builder, scores);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
