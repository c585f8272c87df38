#include "profiler/engines/ggml_graphs.h"

#include "base/size.h"
#include "profiler/engines/operands.h"

static const uint32_t mark = 0x7fa5a5a5; // a NaN that no arithmetic makes

gg_context *tm_graph_context(const tm_ggml *ggml, int64_t tensors) {
    const size_t count = (size_t)tensors;
    return ggml->init((gg_context_options){
        count * ggml->tensor_overhead() + ggml->graph_overhead_custom(count, false), NULL, true});
}

tunemul_status tm_ggml_operands_make(const tm_ggml_devices *api, gg_device *device, int64_t x_bytes,
                                     int64_t y_bytes, tm_ggml_operands *operands) {
    const tm_ggml *ggml = &api->ggml;
    gg_context *context = operands->context = tm_graph_context(ggml, 4);
    if (!context) return TM_OUT_OF_MEMORY();
    operands->x = ggml->new_tensor_3d(context, TUNEMUL_F32, x_bytes / 4, 1, 1);
    operands->y = ggml->new_tensor_3d(context, TUNEMUL_F32, y_bytes / 4, 1, 1);
    operands->mask = ggml->new_tensor_3d(context, TUNEMUL_F16, TM_MASK_BYTES / 2, 1, 1);
    operands->routes = ggml->new_tensor_3d(context, GG_TYPE_I32, TM_ROUTES, 1, 1);
    operands->buffer =
        ggml->backend_alloc_ctx_tensors_from_buft(context, api->backend_dev_buffer_type(device));
    if (!operands->buffer) return TM_FAIL(TUNEMUL_NO_MEMORY, "the device is out of memory");
    int32_t routes[TM_ROUTES];
    tm_fill_routes(routes);
    ggml->backend_tensor_set(operands->routes, routes, 0, sizeof routes);
    return TUNEMUL_OK;
}

void tm_ggml_operands_free(const tm_ggml *ggml, tm_ggml_operands *operands) {
    ggml->backend_buffer_free(operands->buffer);
    ggml->free(operands->context);
}

void tm_mark_result(const tm_ggml_devices *api, const tm_ggml_operands *operands) {
    api->ggml.backend_tensor_set(operands->y, &mark, 0, sizeof mark);
}

tunemul_status tm_check_result(const tm_ggml_devices *api, const tm_ggml_operands *operands) {
    uint32_t result;
    api->backend_tensor_get(operands->y, &result, 0, sizeof result);
    return result != mark ? TUNEMUL_OK : TM_FAIL(TUNEMUL_FAILED, "the device gave no result");
}

int tm_graph_weight_count(const tm_work *work) {
    if (work->kind == TM_WORK_ATTENTION) return 2;
    return work->kind == TM_WORK_MATMUL || work->kind == TM_WORK_EXPERTS ||
           work->kind == TM_WORK_UPLOAD || tm_is_recurrence(work);
}

int64_t tm_graph_weight_bytes(const tm_work *work) {
    return tm_work_bytes(work) / tm_max(tm_graph_weight_count(work), 1);
}

// What ggml_permute gives of rows in which a token's heads follow each other, without being a view.
static gg_tensor *by_token(gg_tensor *tensor) {
    tensor->strides[2] = tensor->strides[1];
    tensor->strides[1] *= (size_t)tensor->extents[2];
    return tensor;
}

gg_tensor *tm_graph_weights(const tm_ggml_devices *api, gg_context *context, const tm_work *work) {
    const tm_ggml *ggml = &api->ggml;
    if (work->kind == TM_WORK_ATTENTION)
        return by_token(ggml->new_tensor_3d(context, work->type, work->k, work->n, work->kv_heads));
    if (work->kind == TM_WORK_DELTA_NET) // a row of the cache
        return ggml->new_tensor_3d(context, work->type, work->k * work->n * work->heads, 1, 1);
    if (work->kind == TM_WORK_SCAN)
        return ggml->new_tensor_3d(context, work->type, work->k, work->n, work->heads);
    return ggml->new_tensor_3d(context, work->type, work->k, work->n,
                               work->kind == TM_WORK_EXPERTS ? TM_EXPERTS : 1);
}

static gg_tensor *place(const tm_graph_builder *builder, gg_tensor *tensor, const gg_tensor *home) {
    // A server keeps nothing for a tensor, yet ggml's call would spend round trips on some.
    if (builder->operands->is_remote) tensor->buffer = home->buffer, tensor->data = home->data;
    else builder->api->ggml.backend_tensor_alloc(home->buffer, tensor, home->data);
    return tensor;
}

static gg_tensor *input(const tm_graph_builder *builder, const gg_tensor *home, int64_t length,
                        int64_t rows, int64_t matrices) {
    return place(
        builder,
        builder->api->ggml.new_tensor_3d(builder->context, home->type, length, rows, matrices),
        home);
}

// Results overwrite each other, so that no backend runs at once what a model runs in turn.
static gg_tensor *append(tm_graph_builder *builder, gg_tensor *operation) {
    builder->is_supported &= builder->api->backend_dev_supports_op(builder->device, operation);
    builder->last = place(builder, operation, builder->operands->y);
    if (builder->graph) builder->api->ggml.build_forward_expand(builder->graph, builder->last);
    return builder->last;
}

static void add_attention(tm_graph_builder *builder, const tm_work *work, gg_tensor *keys,
                          gg_tensor *values) {
    enum { MASK_ROWS = 64 }; // older releases want a multiple
    const tm_ggml_operands *operands = builder->operands;
    gg_tensor *queries = by_token(input(builder, operands->x, work->k, work->batch, work->heads));
    gg_tensor *mask =
        input(builder, operands->mask, work->n, tm_round_up(work->batch, MASK_ROWS), 1);
    gg_tensor *attention = builder->api->flash_attn_ext(builder->context, queries, keys, values,
                                                        mask, TM_ATTENTION_SCALE, 0, 0);
    tm_ggml_sum_in_f32(builder->api, attention);
    append(builder, attention);
}

static void add_experts(tm_graph_builder *builder, const tm_work *work, gg_tensor *weights) {
    const int64_t slots = tm_work_slots(work), tokens = TM_EXPERTS * work->batch / slots;
    gg_tensor *x = input(builder, builder->operands->x, work->k, work->is_down ? slots : 1, tokens);
    gg_tensor *routes = input(builder, builder->operands->routes, slots, tokens, 1);
    append(builder, builder->api->mul_mat_id(builder->context, weights, x, routes));
}

// What ggml_transpose gives, without being a view.
static gg_tensor *transposed(gg_tensor *tensor) {
    tensor->strides[0] = (size_t)tensor->extents[1] * sizeof(float);
    tensor->strides[1] = sizeof(float);
    return tensor;
}

// With the copies of the state that llama.cpp makes around it.
static void add_recurrence(tm_graph_builder *builder, const tm_work *work, gg_tensor *state) {
    const tm_ggml_devices *api = builder->api;
    builder->is_supported &= api->gated_delta_net != NULL;
    if (!api->gated_delta_net) return;
    gg_context *context = builder->context;
    const gg_tensor *x = builder->operands->x;
    const int64_t tokens = work->batch, channels = tm_work_channels(work), heads = work->heads;
    gg_tensor *history = input(builder, x, TM_CONVOLVED_TOKENS - 1, channels, 1);
    append(builder,
           api->concat(context, history, transposed(input(builder, x, tokens, channels, 1)), 0));
    append(builder,
           api->ssm_conv(context, input(builder, x, tokens + TM_CONVOLVED_TOKENS - 1, channels, 1),
                         input(builder, x, TM_CONVOLVED_TOKENS, channels, 1)));
    gg_tensor *keys = input(builder, x, work->k, work->kv_heads, tokens);
    gg_tensor *values = input(builder, x, work->n, heads, tokens);
    gg_tensor *copy = input(builder, x, work->k, work->n, heads);
    gg_tensor *first = input(builder, builder->operands->routes, 1, 1, 1);
    if (work->kind == TM_WORK_DELTA_NET) {
        gg_tensor *gates = input(builder, x, 1, heads, tokens);
        append(builder, api->get_rows(context, state, first));
        append(builder, api->gated_delta_net(context, keys, keys, values, gates, gates, copy, 1));
    } else {
        append(builder, api->ssm_scan(context, state, values, input(builder, x, heads, tokens, 1),
                                      input(builder, x, 1, heads, 1), keys, keys, first, 1));
    }
    append(builder, api->cont(context, copy));
}

static void add_elementwise(tm_graph_builder *builder, const tm_work *work, gg_tensor *x) {
    const tm_ggml_devices *api = builder->api;
    gg_context *context = builder->context;
    gg_tensor *scales = input(builder, builder->operands->x, work->k, 1, 1);
    // A norm moves the bytes that a sum does, and a driver may take ten seconds to compile it.
    append(builder, builder->operands->is_on_cpu ? api->rms_norm(context, x, 1e-5F)
                                                 : api->add(context, x, scales));
    append(builder, api->mul(context, builder->last, scales));
    append(builder, api->add(context, builder->last, x));
    append(builder, api->swiglu_split(context, builder->last, x));
}

void tm_graph_add_repeat(tm_graph_builder *builder, const tm_work *work,
                         gg_tensor *const *weights) {
    const tm_ggml_devices *api = builder->api;
    if (work->kind == TM_WORK_ATTENTION) {
        add_attention(builder, work, weights[0], weights[1]);
    } else if (work->kind == TM_WORK_EXPERTS) {
        add_experts(builder, work, weights[0]);
    } else if (tm_is_recurrence(work)) {
        add_recurrence(builder, work, weights[0]);
    } else {
        gg_tensor *x = input(builder, builder->operands->x, work->k, work->batch, 1);
        if (work->kind == TM_WORK_MATMUL)
            append(builder, api->ggml.mul_mat(builder->context, weights[0], x));
        else if (work->kind == TM_WORK_ELEMENTWISE) add_elementwise(builder, work, x);
        // Sums and products alternate, since GPU backends fuse a run of either.
        else if (builder->count % 2) append(builder, api->mul(builder->context, builder->last, x));
        else append(builder, api->add(builder->context, builder->last ? builder->last : x, x));
    }
    builder->count++;
}

tunemul_status tm_graph_build(tm_graph_builder *builder, const tm_work *work,
                              gg_tensor *const *weights, int64_t weight_count, gg_graph **graph) {
    const tm_ggml *ggml = &builder->api->ggml;
    const int64_t repeats = work->kind == TM_WORK_GRAPH ? 1 : work->repeats;
    const int64_t tensors = repeats * TM_GRAPH_TENSORS;
    builder->context = tm_graph_context(ggml, tensors);
    if (!builder->context) return TM_OUT_OF_MEMORY();
    *graph = builder->graph = ggml->new_graph_custom(builder->context, (size_t)tensors, false);
    for (int64_t i = 0; i < repeats; i++) {
        const int64_t first = i * tm_graph_weight_count(work);
        tm_graph_add_repeat(builder, work, weight_count ? &weights[first % weight_count] : weights);
    }
    return TUNEMUL_OK;
}
