#include "ggml/peer.h"

#include <stdio.h>
#include <stdlib.h>

#include "ggml/devices.h"
#include "ggml/folder.h"

enum { SPARE_NODES = 4 };

static void open_mainline(tm_peer *peer, int threads) {
    const tm_ggml *ggml = &peer->ggml;
    gg_device *cpu = ggml->backend_dev_by_type(GG_DEVICE_CPU);
    void (*set_threads)(gg_backend *, int);
    gg_buffer_type **(*repacking_types)(gg_device *);
    *(void **)&set_threads = tm_ggml_cpu_function(ggml, "ggml_backend_set_n_threads");
    *(void **)&repacking_types = tm_ggml_cpu_function(ggml, "ggml_backend_dev_get_extra_bufts");
    snprintf(peer->name, sizeof peer->name, "ggml %s", ggml->version());
    peer->version = tm_ggml_describe(ggml).version;
    peer->backend = set_threads ? ggml->backend_dev_init(cpu, NULL) : NULL;
    if (peer->backend) set_threads(peer->backend, threads);
    for (gg_buffer_type **type = repacking_types ? repacking_types(cpu) : NULL;
         type && *type && peer->layout_count < TM_MOST_LAYOUTS; type++)
        peer->layouts[peer->layout_count++] = *type;
}

tunemul_status tm_peer_open(const char *folder, int threads, tm_peer *peer) {
    *peer = (tm_peer){0};
    const tm_ggml *ggml = &peer->ggml;
    TM_TRY(tm_ggml_load(folder, &peer->ggml));
    peer->layouts[peer->layout_count++] = ggml->backend_cpu_buffer_type();
    if (ggml->is_fork) {
        snprintf(peer->name, sizeof peer->name, "ik_llama.cpp");
        peer->layouts[peer->layout_count++] = peer->layouts[0];
        peer->backend = ggml->backend_cpu_init();
        if (peer->backend) ggml->backend_cpu_set_n_threads(peer->backend, threads);
    } else {
        open_mainline(peer, threads);
    }
    if (peer->backend) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "the CPU backend of %s did not start", peer->name);
}

void tm_peer_close(tm_peer *peer) {
    if (peer->backend) peer->ggml.backend_free(peer->backend);
    *peer = (tm_peer){0};
}

static gg_tensor *new_activations(const tm_ggml *ggml, gg_context *context,
                                  const tunemul_product *product) {
    return ggml->new_tensor_3d(context, TUNEMUL_F32, product->k, product->m, product->batches[0]);
}

static tunemul_status no_layout(const tm_peer_weights *weights, tunemul_type type) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s has no %s layout for this %s matmul",
                   weights->peer->name, weights->layout, tunemul_type_name(type));
}

tunemul_status tm_peer_weights_make(const tm_peer *peer, size_t layout,
                                    const tunemul_product *product, size_t copies,
                                    tm_peer_weights *weights) {
    const tm_ggml *ggml = &peer->ggml;
    *weights = (tm_peer_weights){0};
    TM_TRY(tm_ggml_check_weight_type(peer->version, product->type));
    *weights = (tm_peer_weights){
        .peer = peer,
        .layout = layout == 0     ? "plain"
                  : ggml->is_fork ? "interleaved"
                                  : ggml->backend_buft_name(peer->layouts[layout]),
        .context =
            ggml->init((gg_context_options){(copies + 2) * ggml->tensor_overhead(), NULL, 1}),
        .copies = calloc(copies, sizeof(gg_tensor *)),
        .count = copies};
    if (!weights->context || !weights->copies) return TM_OUT_OF_MEMORY();
    // A KV cache is never repacked, and ggml's AMX kernels write past a matmul of several heads.
    if (layout > 0 && product->w_batches[0] > 1) return no_layout(weights, product->type);
    for (size_t i = 0; i < copies; i++)
        weights->copies[i] = ggml->new_tensor_3d(weights->context, product->type, product->k,
                                                 product->n, product->w_batches[0]);
    weights->buffer =
        ggml->backend_alloc_ctx_tensors_from_buft(weights->context, peer->layouts[layout]);
    if (!weights->buffer) return TM_OUT_OF_MEMORY();
    // Asked first, since a repacking buffer aborts on weights that it cannot serve.
    if (!ggml->backend_supports_op(peer->backend,
                                   ggml->mul_mat(weights->context, weights->copies[0],
                                                 new_activations(ggml, weights->context, product))))
        return no_layout(weights, product->type);

    const size_t bytes = (size_t)(product->w_batches[0] * product->n * product->w_strides.row);
    for (size_t i = 0; i < copies; i++) {
        gg_tensor *tensor = weights->copies[i];
        ggml->backend_tensor_set(tensor, product->w, 0, bytes);
        if (!ggml->is_fork || layout == 0) continue;
        ggml->fork_repack(tensor);
        if (tensor->type == product->type) return no_layout(weights, product->type);
    }
    return TUNEMUL_OK;
}

static void detach(tm_peer_weights *weights) {
    const tm_ggml *ggml = &weights->peer->ggml;
    ggml->backend_buffer_free(weights->x);
    ggml->backend_buffer_free(weights->y);
    ggml->free(weights->graph_context);
    weights->x = weights->y = NULL;
    weights->graph_context = NULL;
}

void tm_peer_weights_free(tm_peer_weights *weights) {
    if (!weights->peer) return;
    detach(weights);
    weights->peer->ggml.backend_buffer_free(weights->buffer);
    weights->peer->ggml.free(weights->context);
    free(weights->copies);
    *weights = (tm_peer_weights){0};
}

tunemul_status tm_peer_queue(tm_peer_weights *weights, const tunemul_product *product,
                             size_t repeats) {
    const tm_ggml *ggml = &weights->peer->ggml;
    const size_t nodes = repeats + SPARE_NODES;
    const int64_t rows = product->m * product->batches[0];
    detach(weights);
    gg_context *context = weights->graph_context = ggml->init((gg_context_options){
        nodes * ggml->tensor_overhead() + ggml->graph_overhead_custom(nodes, false), NULL, true});
    weights->x = ggml->backend_cpu_buffer_from_ptr((void *)product->x,
                                                   (size_t)(rows * product->x_strides.row));
    weights->y =
        ggml->backend_cpu_buffer_from_ptr(product->y, (size_t)(rows * product->y_strides.row));
    if (!context || !weights->x || !weights->y) return TM_OUT_OF_MEMORY();

    gg_tensor *x = new_activations(ggml, context, product);
    ggml->backend_tensor_alloc(weights->x, x, (void *)product->x);
    weights->graph = ggml->new_graph_custom(context, nodes, false);
    for (size_t i = 0; i < repeats; i++) {
        gg_tensor *y = ggml->mul_mat(context, weights->copies[weights->next++ % weights->count], x);
        ggml->backend_tensor_alloc(weights->y, y, product->y);
        ggml->build_forward_expand(weights->graph, y);
    }
    return TUNEMUL_OK;
}

tunemul_status tm_peer_run(const tm_peer_weights *weights) {
    const tm_peer *peer = weights->peer;
    if (peer->ggml.backend_graph_compute(peer->backend, weights->graph) == GG_SUCCESS)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "%s failed to multiply", peer->name);
}
