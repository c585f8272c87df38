// Flash attention, on a cache of any type that has a decoder.
#include "attention/attention.h"

#include <inttypes.h>
#include <stdio.h>

#include "graph/rules.h"

enum { Q, K, V, MASK, SINKS, KEY_ROWS };
// After these come a request for F32 sums, which ours are, and a hint of how sparse the mask is.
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
    return gg_uses_only(node, KEY_ROWS + 1, PARAMETERS) && gg_has_float_rows(node) &&
           gg_has_float_rows(in[Q]) && gg_has_dense_rows(in[K]) && gg_has_dense_rows(in[V]) &&
           has_dense_rows_of(in[MASK], TUNEMUL_F16) && has_dense_rows_of(in[SINKS], TUNEMUL_F32) &&
           has_dense_rows_of(in[KEY_ROWS], GG_TYPE_I32) && (in[MASK] || !in[KEY_ROWS]) &&
           memcmp(&in[K]->extents[1], &in[V]->extents[1], 3 * sizeof(int64_t)) == 0 &&
           serves_sequences(in[K], in[Q]) && serves_sequences(in[MASK], in[Q]);
}

static tm_attention read_attention(const gg_tensor *node) {
    const gg_tensor *q = node->sources[Q], *k = node->sources[K], *v = node->sources[V];
    const gg_tensor *mask = node->sources[MASK], *key_rows = node->sources[KEY_ROWS];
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

#define ACCESS(field, tensor, writes)                                                              \
    ((tm_access){offsetof(tm_attention_plan, attention.field), tm_span_of(builder, tensor), writes})

bool tm_rule_attention(tm_builder *builder, tm_value *node) {
    if (!is_understood(node->tensor)) return false;
    const tm_attention attention = read_attention(node->tensor);
    const tm_isa isa = builder->policy->tuner->machine.isa;
    if (!tm_attention_supported(&attention, isa)) return false;
    const tm_attention_plan plan =
        tm_plan_attention(&attention, isa, tm_schedule_workers(builder->schedule));
    gg_tensor *const *in = node->tensor->sources;
    const bool is_joined = plan.partial_bytes > 0;
    const tm_access result = ACCESS(out.data, node->tensor, TM_WRITES);
    const tm_access sinks = ACCESS(sinks, in[SINKS], TM_READS);
    const tm_access partials = {offsetof(tm_attention_plan, partials),
                                tm_schedule_buffer(builder->schedule, plan.partial_bytes),
                                TM_WRITES};
    char name[96];
    snprintf(name, sizeof name, "attention %s %s, %" PRId64 " keys%s",
             tunemul_type_name(attention.k.type), tunemul_type_name(attention.v.type),
             attention.keys, in[KEY_ROWS] ? " by index" : "");
    tm_schedule_add(
        builder->schedule,
        &(tm_job){name, tm_attention_run, &plan, sizeof plan, plan.workers, plan.scratch_bytes,
                  .accesses = {is_joined ? partials : result, sinks,
                               ACCESS(q.data, in[Q], TM_READS), ACCESS(k.data, in[K], TM_READS),
                               ACCESS(v.data, in[V], TM_READS),
                               ACCESS(mask.data, in[MASK], TM_READS),
                               ACCESS(key_rows, in[KEY_ROWS], TM_READS)}});
    if (is_joined)
        tm_schedule_add(builder->schedule,
                        &(tm_job){"join", tm_attention_join, &plan, sizeof plan, plan.workers,
                                  .accesses = {result, partials, sinks}});
    return true;
}
