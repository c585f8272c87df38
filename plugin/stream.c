#include "stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/size.h"
#include "layout.h"
#include "policy.h"
#include "tuners.h"

void prefer_huge_pages(void *memory, size_t bytes) {
    const size_t page = 2 << 20, skipped = -(uintptr_t)memory % page;
    if (bytes >= skipped + page)
        (void)madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}

tunemul_status buffer_reserve(buffer *buffer, int64_t bytes) {
    if (buffer->data && bytes <= buffer->bytes) return TUNEMUL_OK;
    // With room to spare, since attention's needs grow at every token.
    bytes = tm_max(bytes, buffer->bytes + buffer->bytes / 4);
    free(buffer->data);
    buffer->data = tm_allocate(bytes);
    buffer->bytes = buffer->data ? bytes : 0;
    prefer_huge_pages(buffer->data, (size_t)buffer->bytes);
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
    stream->rounded.node = NULL;
    TM_TRY(buffer_reserve(&stream->workspace, tm_attention_workspace(attention, tuner->machine.isa,
                                                                     tuner->threads.team)));
    tm_attend(attention, tuner->machine.isa, &tuner->threads, stream->workspace.data);
    return TUNEMUL_OK;
}

static void count(tally *tally, const operation *operation, double seconds) {
    if (operation->kind == OPERATION_SCALING) {
        tally->scalings++;
        return;
    }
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

static tunemul_status run_ours(stream *stream, const operation *operation) {
    const double start = tm_now();
    if (operation->kind == OPERATION_PRODUCT) TM_TRY(run_product(stream, operation));
    else if (operation->kind == OPERATION_EXPERTS) TM_TRY(stream_run_experts(stream, operation));
    else if (operation->kind == OPERATION_SCALING) stream_run_scaling(stream, operation->node);
    else TM_TRY(run_attention(stream, &operation->attention));
    count(&stream->tally, operation, tm_now() - start);
    return TUNEMUL_OK;
}

static int run_node(stream *stream, gg_tensor *node) {
    const host_settings *settings = &stream->settings;
    operation operation;
    operation_read(node, &operation);
    if (operation.kind == OPERATION_NOTHING) return GG_SUCCESS;
    if (!policy_prefers_ours(&operation)) {
        stream_forget_activations(stream);
        return delegate_add(&stream->delegate, node, settings);
    }
    const int delegated = delegate_finish(&stream->delegate);
    if (delegated != GG_SUCCESS) return delegated;
    if (settings->should_abort && settings->should_abort(settings->abort_user)) return GG_ABORTED;
    const tunemul_status status = run_ours(stream, &operation);
    if (status == TUNEMUL_OK) return GG_SUCCESS;
    tm_log(&host.logger, TUNEMUL_LOG_WARNING, "cannot compute %s '%.64s': %s",
           host.op_name(node->op), node->name, tunemul_last_error());
    return status == TUNEMUL_NO_MEMORY ? GG_NO_MEMORY : GG_FAILED;
}

static void report(const stream *stream) {
    const tally *tally = &stream->tally;
    if (tally->products + tally->attentions > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "ran %" PRId64 " products (%" PRId64 " at batch 1, largest batch %" PRId64
               ", %" PRId64 " of experts, %" PRId64
               " on activations already rounded): %.1f GFLOP in %.3f s; %" PRId64
               " attentions in %.3f s; %" PRId64 " scalings",
               tally->products, tally->single_rows, tally->largest_batch, tally->expert_products,
               tally->shared_roundings, 1e-9 * tally->product_flops, tally->product_seconds,
               tally->attentions, tally->attention_seconds, tally->scalings);
    if (tally->device_products > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "gave %" PRId64 " of them to a device, which kept %" PRId64 " bytes of weights",
               tally->device_products, stream->residents.bytes);
}

int stream_compute(stream *stream, gg_graph *graph) {
    policy_note_use();
    if (stream->tally.products + stream->tally.attentions == 0) policy_report();
    if (!stream->tuner) stream->tuner = tuner_for(stream->settings.threads);
    if (!stream->tuner) return GG_NO_MEMORY;
    policy_note_tuner(stream->tuner);
    stream_forget_activations(stream);
    int status = GG_SUCCESS;
    for (int i = 0; i < host.graph_n_nodes(graph) && status == GG_SUCCESS; i++) {
        gg_tensor *node = host.graph_node(graph, i);
        if (!layout.marks_nodes || node->flags & GG_MUST_COMPUTE) status = run_node(stream, node);
    }
    // A server ends by being killed, so it reports after 1, 2, 4... graphs.
    const int64_t graphs = ++stream->tally.graphs;
    if (host.is_server && (graphs & (graphs - 1)) == 0) report(stream);
    return status == GG_SUCCESS ? delegate_finish(&stream->delegate) : status;
}

void stream_close(stream *stream) {
    // It was given a graph, though perhaps none of ours.
    if (stream->settings.threads > 0) policy_report();
    report(stream);
    delegate_close(&stream->delegate);
    residents_free(&stream->residents);
    free(stream->workspace.data);
    free(stream->routing_memory.data);
    for (size_t i = 0; i < MOST_EXPERT_JOBS; i++) free(stream->jobs[i].workspace.data);
}
