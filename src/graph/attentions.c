#include "graph/attentions.h"

#include <inttypes.h>
#include <stdio.h>

// Of the parameters. After these come a request for F32 sums, which ours are, and a hint of how
// sparse the mask is.
enum { SCALE, MAX_BIAS, CAP, PARAMETERS = 5 };

static tm_head_rows head_rows(const gg_tensor *tensor) {
    if (!tensor) return (tm_head_rows){0};
    return (tm_head_rows){tensor->type, NULL, gg_stride(tensor, 1), gg_stride(tensor, 2),
                          gg_broadcast_stride(tensor, 3)};
}

static bool has_dense_rows_of(const gg_tensor *tensor, tunemul_type type) {
    return !tensor || (tensor->type == type && gg_has_dense_rows(tensor));
}

// One for all, or one for each.
static bool serves_sequences(const gg_tensor *tensor, const gg_tensor *q) {
    return !tensor || tensor->extents[3] == 1 || tensor->extents[3] == q->extents[3];
}

static bool is_understood(const gg_tensor *node) {
    gg_tensor *const *in = node->sources;
    return gg_uses_only(node, TM_KEY_ROWS + 1, PARAMETERS) && gg_has_float_rows(node) &&
           gg_has_float_rows(in[TM_QUERIES]) && gg_has_dense_rows(in[TM_KEYS]) &&
           gg_has_dense_rows(in[TM_VALUES]) && has_dense_rows_of(in[TM_MASK], TUNEMUL_F16) &&
           has_dense_rows_of(in[TM_SINKS], TUNEMUL_F32) &&
           has_dense_rows_of(in[TM_KEY_ROWS], GG_TYPE_I32) && (in[TM_MASK] || !in[TM_KEY_ROWS]) &&
           memcmp(&in[TM_KEYS]->extents[1], &in[TM_VALUES]->extents[1], 3 * sizeof(int64_t)) == 0 &&
           serves_sequences(in[TM_KEYS], in[TM_QUERIES]) &&
           serves_sequences(in[TM_MASK], in[TM_QUERIES]);
}

static tm_attention read_attention(const gg_tensor *node) {
    const gg_tensor *q = node->sources[TM_QUERIES], *k = node->sources[TM_KEYS],
                    *v = node->sources[TM_VALUES];
    const gg_tensor *mask = node->sources[TM_MASK], *key_rows = node->sources[TM_KEY_ROWS];
    return (tm_attention){
        .queries = q->extents[1],
        .keys = key_rows ? key_rows->extents[0] : k->extents[1],
        .sequences = q->extents[3],
        .heads = q->extents[2],
        .kv_heads = k->extents[2],
        .key_length = k->extents[0],
        .value_length = v->extents[0],
        .q = head_rows(q),
        .k = head_rows(k),
        .v = head_rows(v),
        // The result has each query's heads together.
        .out = {TUNEMUL_F32, NULL, gg_stride(node, 2), gg_stride(node, 1), gg_stride(node, 3)},
        .mask = head_rows(mask),
        .scale = gg_float_parameter(node, SCALE),
        .cap = gg_float_parameter(node, CAP),
        .max_bias = gg_float_parameter(node, MAX_BIAS),
        .mask_heads = mask ? mask->extents[2] : 1,
        .key_rows_stride = key_rows ? gg_stride(key_rows, 1) : 0,
        .values_start_keys = k->data == v->data && k->type == v->type &&
                             v->extents[0] < k->extents[0] &&
                             memcmp(k->strides, v->strides, sizeof k->strides) == 0};
}

bool tm_read_attention(const tm_builder *builder, const gg_tensor *node, tm_attention *attention) {
    if (!is_understood(node)) return false;
    *attention = read_attention(node);
    attention->key_block = builder->core->key_block;
    attention->most_task_rows = builder->core->attention_rows;
    return tm_attention_supported(attention, builder->policy->tuner->machine.isa);
}

#define ACCESS(field, span, writes) ((tm_access){offsetof(tm_attention_plan, field), span, writes})
#define READS(field, source) ACCESS(attention.field, sources[source], TM_READS)

void tm_add_attention(tm_builder *builder, const tm_attention *attention, tm_span result,
                      const tm_span sources[TM_ATTENTION_SOURCES]) {
    const tm_attention_plan plan = tm_plan_attention(attention, builder->policy->tuner->machine.isa,
                                                     tm_schedule_workers(builder->schedule));
    const bool is_joined = plan.partial_bytes > 0;
    const tm_access out = ACCESS(attention.out.data, result, TM_WRITES);
    const tm_access partials =
        ACCESS(partials, tm_schedule_buffer(builder->schedule, plan.partial_bytes), TM_WRITES);
    char name[96];
    snprintf(name, sizeof name, "attention %s %s, %" PRId64 " keys%s",
             tunemul_type_name(attention->k.type), tunemul_type_name(attention->v.type),
             attention->keys, sources[TM_KEY_ROWS].bytes ? " by index" : "");
    tm_schedule_add(
        builder->schedule,
        &(tm_job){name, tm_attention_run, &plan, sizeof plan, plan.workers, plan.scratch_bytes,
                  .accesses = {is_joined ? partials : out, READS(sinks, TM_SINKS),
                               READS(q.data, TM_QUERIES), READS(k.data, TM_KEYS),
                               READS(v.data, TM_VALUES), READS(mask.data, TM_MASK),
                               READS(key_rows, TM_KEY_ROWS), READS(q_ends.data, TM_QUERY_ENDS)}});
    if (is_joined)
        tm_schedule_add(builder->schedule,
                        &(tm_job){"join", tm_attention_join, &plan, sizeof plan, plan.workers,
                                  .accesses = {out, partials, READS(sinks, TM_SINKS)}});
}
