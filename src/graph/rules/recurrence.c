// The gated delta net and Mamba-2's scan. The graph copies their state out of the cache and back,
// which for one token costs more than the update. Where it can, the update is made in the cache.
#include "ops/recurrence.h"

#include "graph/copies.h"
#include "graph/rules.h"

enum { QUERIES, KEYS, VALUES, GATES, BETAS, OLD_STATES }; // a delta net's sources
enum { CACHE, INPUTS, STEPS, DECAY_RATES, WRITE_KEYS, READ_KEYS, STATE_IDS }; // a scan's
enum { SNAPSHOTS = 0 }; // more than one are for speculation, and are left to the host

typedef struct operands {
    const gg_tensor *queries, *keys, *values, *gates, *rates, *old_states;
    tm_span ids;
} operands;

static tm_token_rows token_rows(const gg_tensor *tensor, int head_axis) {
    return (tm_token_rows){NULL, gg_stride(tensor, head_axis), gg_stride(tensor, head_axis + 1),
                           gg_stride(tensor, head_axis + 2)};
}

static int64_t state_values(const tm_recurrence *layer) {
    return layer->heads * layer->rows * layer->length;
}

// The result holds the outputs and then the new states. Returns the node that copies the states to
// the cache, if nothing else reads them and nothing would notice them there sooner.
static tm_value *find_saving(const tm_builder *builder, const tm_value *node,
                             const tm_recurrence *layer, int64_t output_bytes) {
    const char *states = (const char *)node->tensor->data + output_bytes;
    tm_value *copy = NULL;
    for (const tm_use *use = node->readers; use; use = use->next) {
        for (int i = 0; i < GG_SOURCES; i++) {
            const tm_value *source = tm_source(builder, use->node, i);
            if (!source || source->root != node ||
                (const char *)source->tensor->data + gg_span(source->tensor) <= states)
                continue;
            if (copy || i > 0) return NULL;
            copy = use->node;
        }
    }
    if (!node->is_internal || !tm_value_is(copy, "CPY")) return NULL;
    const gg_tensor *to = copy->tensor, *from = to->sources[0];
    return tm_can_read_sources(builder, copy) && gg_uses_only(to, 2, 0) && from->data == states &&
                   gg_is_contiguous(from) && gg_has_float_rows(to) && copy->root->position < 0 &&
                   to->extents[0] == state_values(layer) && to->extents[1] == layer->sequences &&
                   !tm_graph_touches(&builder->index, node, copy, to, false)
               ? copy
               : NULL;
}

#define ACCESS(field, span, writes) ((tm_access){offsetof(tm_recurrence, field), span, writes})
#define READS(field, tensor) ACCESS(field, tm_span_of(builder, tensor), TM_READS)

static void add_layer(tm_builder *builder, const tm_value *node, tm_recurrence layer, operands in) {
    const int64_t head_bytes = layer.rows * (int64_t)sizeof(float);
    layer.kernels = builder->kernels;
    layer.outputs = (tm_token_rows){NULL, head_bytes, layer.heads * head_bytes,
                                    layer.tokens * layer.heads * head_bytes};
    const tm_span outputs = {tm_span_of(builder, node->tensor).at,
                             layer.sequences * layer.outputs.sequence};
    tm_value *saving = find_saving(builder, node, &layer, outputs.bytes);
    layer.new_stride =
        saving ? gg_stride(saving->tensor, 1) : state_values(&layer) * (int64_t)sizeof(float);
    const tm_span new_states = saving ? tm_span_of(builder, saving->tensor)
                                      : (tm_span){tm_address_plus(outputs.at, outputs.bytes),
                                                  layer.sequences * layer.new_stride};
    tm_job job = tm_recurrence_job(&layer, tm_schedule_workers(builder->schedule));
    const tm_access accesses[] = {ACCESS(outputs.data, outputs, TM_WRITES),
                                  ACCESS(new_states, new_states, TM_WRITES),
                                  ACCESS(ids, in.ids, TM_READS),
                                  READS(old_states, in.old_states),
                                  READS(queries.data, in.queries),
                                  READS(keys.data, in.keys),
                                  READS(values.data, in.values),
                                  READS(gates.data, in.gates),
                                  READS(rates.data, in.rates)};
    memcpy(job.accesses, accesses, sizeof accesses);
    tm_schedule_add(builder->schedule, &job);
    if (saving) saving->planned.is_replaced = true;
}

static bool is_delta_net(const tm_builder *builder, const tm_value *node) {
    // Earlier releases laid the state out in other ways, and so may later ones.
    if (!tm_value_is(node, "GATED_DELTA_NET") || !builder->index.host->is_tested ||
        builder->index.host->build.version < TM_GGML_VERSION(1, 0, 0) ||
        !gg_uses_only(node->tensor, OLD_STATES + 1, 1) || !tm_can_read_sources(builder, node))
        return false;
    gg_tensor *const *in = node->tensor->sources;
    for (int i = 0; i <= OLD_STATES; i++)
        if (!gg_has_float_rows(in[i])) return false;
    const int64_t length = in[VALUES]->extents[0];
    return node->tensor->parameters[SNAPSHOTS] == 1 && tm_recurrence_supported(length, length) &&
           gg_same_extents(in[QUERIES], in[KEYS]) && in[KEYS]->extents[0] == length &&
           in[KEYS]->extents[3] == in[VALUES]->extents[3] && gg_is_contiguous(in[OLD_STATES]) &&
           gg_is_contiguous(node->tensor);
}

static tm_memo *kept_ids(tm_builder *builder, const tm_value *gathered) {
    return tm_memo_of(builder, gathered->tensor, "state ids", sizeof "state ids");
}

// The gathering of states that only a delta net reads. Just their ids are kept for it.
bool tm_rule_state_in_place(tm_builder *builder, tm_value *node) {
    const gg_tensor *states = node->tensor, *cache = states->sources[0], *ids = states->sources[1];
    const tm_value *layer = tm_value_sole_reader(node);
    if (!layer || !is_delta_net(builder, layer)) return false;
    for (int i = 0; i < OLD_STATES; i++)
        if (tm_source(builder, layer, i)->root == node) return false;
    const gg_tensor *old = layer->tensor->sources[OLD_STATES];
    if (!gg_uses_only(states, 2, 0) || old->data != states->data || !gg_has_float_rows(cache) ||
        gg_values(old) != gg_values(states) || old->extents[3] != states->extents[1] ||
        gg_values(ids) != old->extents[3] || ids->type != GG_TYPE_I32 || !gg_is_contiguous(ids) ||
        tm_source(builder, node, 0)->root->position >= 0 ||
        tm_graph_touches(&builder->index, node, layer, cache, true))
        return false;
    node->planned.is_replaced = true;
    tm_memo *memo = kept_ids(builder, node);
    if (!memo) return true;
    memo->span = tm_schedule_buffer(builder->schedule, gg_span(ids));
    return tm_add_copy(builder, ids, (tm_operand){.row = memo->span}, ids);
}

bool tm_rule_delta_net(tm_builder *builder, tm_value *node) {
    if (!is_delta_net(builder, node)) return false;
    gg_tensor *const *in = node->tensor->sources;
    const int64_t *extents = in[VALUES]->extents;
    tm_recurrence layer = {.is_delta_net = true,
                           .heads = extents[1],
                           .tokens = extents[2],
                           .sequences = extents[3],
                           .rows = extents[0],
                           .length = extents[0],
                           .key_heads = in[KEYS]->extents[1],
                           .has_gate_for_each_value = in[GATES]->extents[0] > 1,
                           .queries = token_rows(in[QUERIES], 1),
                           .keys = token_rows(in[KEYS], 1),
                           .values = token_rows(in[VALUES], 1),
                           .gates = token_rows(in[GATES], 1),
                           .rates = token_rows(in[BETAS], 1),
                           .old_stride = gg_stride(in[OLD_STATES], 3)};
    operands own = {in[QUERIES], in[KEYS],  in[VALUES],
                    in[GATES],   in[BETAS], .old_states = in[OLD_STATES]};
    const tm_value *gathered = tm_source(builder, node, OLD_STATES)->root;
    if (tm_value_is(gathered, "GET_ROWS") && gathered->planned.is_replaced) {
        const tm_memo *memo = kept_ids(builder, gathered);
        own.ids = memo ? memo->span : own.ids;
        own.old_states = gathered->tensor->sources[0];
        layer.old_stride = gg_stride(own.old_states, 1);
    }
    add_layer(builder, node, layer, own);
    return true;
}

bool tm_rule_scan(tm_builder *builder, tm_value *node) {
    gg_tensor *const *in = node->tensor->sources;
    for (int i = 0; i < STATE_IDS; i++)
        if (!gg_has_float_rows(in[i])) return false;
    const int64_t *extents = in[INPUTS]->extents;
    // Mamba-1 has a rate for each of a row's values, whose exponentials are most of its work.
    if (!builder->index.host->is_tested || !gg_uses_only(node->tensor, STATE_IDS + 1, 1) ||
        node->tensor->parameters[SNAPSHOTS] > 1 || in[DECAY_RATES]->extents[0] != 1 ||
        !gg_is_contiguous(in[CACHE]) || !gg_is_contiguous(in[STATE_IDS]) ||
        !tm_recurrence_supported(extents[0], in[CACHE]->extents[0]))
        return false;
    add_layer(builder, node,
              (tm_recurrence){.heads = extents[1],
                              .tokens = extents[2],
                              .sequences = extents[3],
                              .rows = extents[0],
                              .length = in[CACHE]->extents[0],
                              .key_heads = in[WRITE_KEYS]->extents[1],
                              .queries = token_rows(in[READ_KEYS], 1),
                              .keys = token_rows(in[WRITE_KEYS], 1),
                              .values = token_rows(in[INPUTS], 1),
                              .gates = {.head = gg_stride(in[DECAY_RATES], 1)},
                              .rates = token_rows(in[STEPS], 0),
                              .old_stride = gg_stride(in[CACHE], 3)},
              (operands){in[READ_KEYS], in[WRITE_KEYS], in[INPUTS], in[DECAY_RATES], in[STEPS],
                         in[CACHE], tm_span_of(builder, in[STATE_IDS])});
    return true;
}
