#include "stream.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/size.h"
#include "layout.h"
#include "policy.h"
#include "tuners.h"

tunemul_status buffer_reserve(buffer *buffer, int64_t bytes) {
    if (buffer->data && bytes <= buffer->bytes) return TUNEMUL_OK;
    // With room to spare, since attention's needs grow at every token.
    bytes = tm_max(bytes, buffer->bytes + buffer->bytes / 4);
    free(buffer->data);
    buffer->data = tm_allocate(bytes);
    buffer->bytes = buffer->data ? bytes : 0;
    return buffer->data ? TUNEMUL_OK : TUNEMUL_NO_MEMORY;
}

static bool shares_rounding(const rounded *held, const gg_tensor *node, const tm_format *format) {
    return held->node && held->format == format && held->node->sources[1] == node->sources[1] &&
           memcmp(&held->node->sources[0]->extents[2], &node->sources[0]->extents[2],
                  2 * sizeof(int64_t)) == 0;
}

static tunemul_status run_product(stream *stream, const operation *operation) {
    const tm_tuner *tuner = stream->tuner;
    tunemul_product kept = operation->product;
    size_t bytes;
    const tm_strategy *strategy =
        residents_choose(&stream->residents, tuner, operation->node->sources[0], &kept, &bytes);
    const tunemul_product *product = strategy ? &kept : &operation->product;
    if (!strategy) strategy = tm_tuner_strategy(tuner, product, &bytes);
    if (!strategy) return TM_FAIL(TUNEMUL_UNSUPPORTED, "no strategy accepts the product");
    const tm_kernel *kernel = tm_cpu_kernel(strategy);
    const bool shared = kernel && (int64_t)bytes <= stream->workspace.bytes &&
                        shares_rounding(&stream->rounded, operation->node, kernel->format);
    TM_TRY(buffer_reserve(&stream->workspace, (int64_t)bytes));
    stream->rounded = kernel ? (rounded){operation->node, kernel->format} : (rounded){0};
    stream->tally.shared_roundings += shared;
    stream->tally.device_products += strategy->device != NULL;
    if (!kernel) return tm_run(strategy, product, &tuner->threads, stream->workspace.data, NULL);
    tm_cpu_multiply(&(tm_cpu_call){strategy, product, NULL, shared}, &tuner->threads,
                    stream->workspace.data);
    return TUNEMUL_OK;
}

static tunemul_status run_attention(stream *stream, const tm_attention *attention) {
    const tm_tuner *tuner = stream->tuner;
    if (!tm_attention_supported(attention, tuner->machine.isa))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "its types or sizes are not supported");
    stream->rounded.node = NULL;
    TM_TRY(buffer_reserve(&stream->workspace, tm_attention_workspace(attention, tuner->machine.isa,
                                                                     tuner->threads.team)));
    tm_attend(attention, tuner->machine.isa, &tuner->threads, stream->workspace.data);
    return TUNEMUL_OK;
}

static void count(tally *tally, const operation *operation, double seconds) {
    if (operation->kind == OPERATION_ATTENTION) {
        tally->attentions++;
        tally->attention_seconds += seconds;
        return;
    }
    const bool of_experts = operation->kind == OPERATION_EXPERTS;
    const int64_t batch = operation->node->extents[of_experts ? 2 : 1];
    tally->products++;
    tally->expert_products += of_experts;
    tally->single_rows += batch == 1;
    tally->largest_batch = tm_max(tally->largest_batch, batch);
    tally->product_flops += operation_flops(operation->node);
    tally->product_seconds += seconds;
}

static tunemul_status run_node(stream *stream, const gg_tensor *node) {
    operation operation;
    operation_read(node, &operation);
    const double start = tm_now();
    switch (operation.kind) {
    case OPERATION_NOTHING: return TUNEMUL_OK;
    case OPERATION_OTHER: return TM_FAIL(TUNEMUL_UNSUPPORTED, "we had declined it");
    case OPERATION_PRODUCT: TM_TRY(run_product(stream, &operation)); break;
    case OPERATION_EXPERTS: TM_TRY(stream_run_experts(stream, &operation)); break;
    case OPERATION_ATTENTION: TM_TRY(run_attention(stream, &operation.attention)); break;
    }
    count(&stream->tally, &operation, tm_now() - start);
    return TUNEMUL_OK;
}

int stream_compute(stream *stream, gg_graph *graph) {
    policy_note_use();
    if (stream->tally.products + stream->tally.attentions == 0) policy_report();
    if (!stream->tuner) stream->tuner = tuner_for(stream->threads);
    if (!stream->tuner) return GG_NO_MEMORY;
    policy_note_tuner(stream->tuner);
    stream->rounded.node = stream->routed = NULL;
    for (int i = 0; i < host.graph_n_nodes(graph); i++) {
        const gg_tensor *node = host.graph_node(graph, i);
        if (layout.marks_nodes && !(node->flags & GG_MUST_COMPUTE)) continue;
        if (stream->should_abort && stream->should_abort(stream->abort_user)) return GG_ABORTED;
        const tunemul_status status = run_node(stream, node);
        if (status == TUNEMUL_OK) continue;
        tm_log(&host.logger, TUNEMUL_LOG_WARNING, "cannot compute %s '%.64s': %s",
               host.op_name(node->op), node->name, tunemul_last_error());
        return status == TUNEMUL_NO_MEMORY ? GG_NO_MEMORY : GG_FAILED;
    }
    return GG_SUCCESS;
}

void stream_close(stream *stream) {
    const tally *tally = &stream->tally;
    if (stream->threads > 0) policy_report(); // it was given a graph, though perhaps none of ours
    if (tally->products + tally->attentions > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "ran %" PRId64 " products (%" PRId64 " at batch 1, largest batch %" PRId64
               ", %" PRId64 " of experts, %" PRId64
               " on activations already rounded): %.1f GFLOP in %.3f s; %" PRId64
               " attentions in %.3f s",
               tally->products, tally->single_rows, tally->largest_batch, tally->expert_products,
               tally->shared_roundings, 1e-9 * tally->product_flops, tally->product_seconds,
               tally->attentions, tally->attention_seconds);
    if (tally->device_products > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "gave %" PRId64 " of them to a device, which kept %" PRId64 " bytes of weights",
               tally->device_products, stream->residents.bytes);
    residents_free(&stream->residents);
    free(stream->workspace.data);
    free(stream->routing_memory.data);
    for (size_t i = 0; i < MOST_EXPERT_JOBS; i++) free(stream->jobs[i].workspace.data);
}
