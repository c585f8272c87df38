#include "host/trial_graph.h"

#include <math.h>

#include "host/layout.h"
#include "host/policy.h"
#include "host/stand_in.h"
#include "host/stream.h"
#include "kernels/fast_types.h"
#include "types/synthetic.h"

enum { K = 256, N = 32, M = 8, EXPERTS = 4, HEADS = 2, NODES = 256 };

typedef gg_tensor *of_one(gg_context *, gg_tensor *);
typedef gg_tensor *of_two(gg_context *, gg_tensor *, gg_tensor *);
typedef gg_tensor *of_three(gg_context *, gg_tensor *, gg_tensor *, gg_tensor *);
typedef gg_tensor *norm_function(gg_context *, gg_tensor *, float);
typedef gg_tensor *rope_function(gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, int, int, int,
                                 float, float, float, float, float, float);
typedef gg_tensor *attention_function(gg_context *, gg_tensor *, gg_tensor *, gg_tensor *,
                                      gg_tensor *, float, float, float);
typedef void marking_function(gg_tensor *);
typedef void usage_function(gg_buffer *, int);

#define FIELD(type, name) type *name; // NOLINT: a declarator
#define FIND(type, name) TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &model->name));

typedef struct model {
    TRIAL_FUNCTIONS(FIELD)
    gg_context *given, *computed;
    gg_tensor *inputs[NODES], *outputs[NODES], *mask;
    size_t input_count, output_count;
} model;

static tunemul_status find_functions(model *model) {
    TRIAL_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

static gg_tensor *input(model *model, tunemul_type type, int64_t length, int64_t rows,
                        int64_t matrices) {
    return model->inputs[model->input_count++] =
               host.api.ggml.new_tensor_3d(model->given, type, length, rows, matrices);
}

static gg_tensor *floats(model *model, int64_t length, int64_t rows, int64_t matrices) {
    return input(model, TUNEMUL_F32, length, rows, matrices);
}

static void build(model *model) {
    gg_context *in = model->computed;
    gg_tensor **out = model->outputs, *x = floats(model, K, M, 1);
    // Any ggml that we run in has the types up to this one.
    for (const tm_type *const *type = tm_types; *type; type++)
        if (tm_has_fast_kernels((*type)->id) && (*type)->id <= TUNEMUL_MXFP4)
            *out++ = host.api.ggml.mul_mat(in, input(model, (*type)->id, K, N, 1), x);
    gg_tensor *ids = input(model, GG_TYPE_I32, 2, M, 1), *tokens = floats(model, K, 1, M);
    *out++ = model->silu(
        in, model->swiglu_split(
                in, model->mul_mat_id(in, input(model, TUNEMUL_Q4_0, K, N, EXPERTS), tokens, ids),
                model->mul_mat_id(in, input(model, TUNEMUL_Q4_0, K, N, EXPERTS), tokens, ids)));
    model->mask = input(model, TUNEMUL_F16, N, 64, 1);
    *out++ =
        model->flash_attn_ext(in, floats(model, K, M, HEADS), input(model, TUNEMUL_F16, K, N, 1),
                              input(model, TUNEMUL_F16, K, N, 1), model->mask, 2, 0, 3);
    gg_tensor *heads = model->mul(in, model->rms_norm(in, floats(model, K, HEADS, M), 0.5F),
                                  floats(model, K, 1, 1));
    gg_tensor *positions = input(model, GG_TYPE_I32, M, 1, 1);
    for (int mode = 0; mode <= 2; mode += 2)
        *out++ =
            model->rope_ext(in, heads, positions, NULL, K / 2, mode, 512, 100, 0.5F, 1, 1, 32, 1);
    *out++ = model->soft_max(in, model->add(in, x, model->get_rows(in, x, positions)));
    *out++ = model->set_rows(in, floats(model, K, M, 1), x, positions);
    model->output_count = (size_t)(out - model->outputs);
}

static void fill(const model *model) {
    tm_random random = {1};
    for (size_t i = 0; i < model->input_count; i++) {
        const gg_tensor *tensor = model->inputs[i];
        const int64_t count = gg_values(tensor), choices = count == M ? M : EXPERTS;
        if (tensor->type == TUNEMUL_F32)
            tm_random_activations(tensor->data, 1, count, false, &random);
        else if (tensor->type != GG_TYPE_I32)
            tm_random_weights(tm_type_find(tensor->type), tensor->data, count, &random);
        else
            for (int64_t j = 0; j < count; j++)
                ((int32_t *)tensor->data)[j] = (int32_t)(3 * j % choices);
    }
    uint16_t *causal = model->mask->data;
    for (int i = 0; i < 64 * N; i++) causal[i] = i % N > N - M + i / N ? 0xfc00 : 0;
}

static bool agrees(const gg_tensor *tensor, const float *ours) {
    const float *theirs = tensor->data;
    double error = 0, norm = 0;
    for (int64_t i = 0; i < gg_values(tensor); i++) {
        error += (double)(ours[i] - theirs[i]) * (ours[i] - theirs[i]);
        norm += (double)theirs[i] * theirs[i];
    }
    return sqrt(error / norm) < 0.03;
}

// One thread each, since a child has none of its parent's OpenMP threads.
static gg_backend *start(void) {
    const tm_ggml *ggml = &host.api.ggml;
    gg_backend *backend = ggml->backend_dev_init(host.cpu, NULL);
    void (*set_threads)(gg_backend *, int);
    *(void **)&set_threads =
        ggml->backend_reg_get_proc_address(host.cpu_registry, "ggml_backend_set_n_threads");
    set_threads(backend, 1);
    return backend;
}

#define EXPECT(condition, what)                                                                    \
    do {                                                                                           \
        if (!(condition)) return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s changed", what);                 \
    } while (0)

static tunemul_status compare(const model *model, gg_graph *graph) {
    static float ours[64][K * M * HEADS];
    const tm_ggml *ggml = &host.api.ggml;
    gg_backend *stock = start();
    stand_in_install(false);
    policy_take_all_that_can_run();
    gg_backend *stand_in = start();
    EXPECT(ggml->backend_graph_compute(stand_in, graph) == GG_SUCCESS, "the CPU backend");
    const tm_tally *tally = &stand_in_stream(stand_in)->tally;
    EXPECT(tally->nodes > 0 && tally->host_nodes == 0, "the form of an operation");
    for (size_t i = 0; i < model->output_count; i++)
        memcpy(ours[i], model->outputs[i]->data, (size_t)gg_span(model->outputs[i]));
    fill(model);
    EXPECT(ggml->backend_graph_compute(stock, graph) == GG_SUCCESS, "the CPU backend");
    for (size_t i = 0; i < model->output_count; i++)
        EXPECT(agrees(model->outputs[i], ours[i]), "the result of an operation");
    return TUNEMUL_OK;
}

tunemul_status trial_check_results(void) {
    const tm_ggml *ggml = &host.api.ggml;
    TM_TRY(layout_discover());
    const gg_context_options options = {
        NODES * ggml->tensor_overhead() + ggml->graph_overhead_custom(NODES, false), NULL, true};
    model model = {.given = ggml->init(options), .computed = ggml->init(options)};
    TM_TRY(find_functions(&model));
    build(&model);
    ggml->backend_alloc_ctx_tensors_from_buft(model.given, ggml->backend_cpu_buffer_type());
    model.backend_buffer_set_usage(
        ggml->backend_alloc_ctx_tensors_from_buft(model.computed, ggml->backend_cpu_buffer_type()),
        GG_USAGE_COMPUTE);
    fill(&model);
    gg_graph *graph = ggml->new_graph_custom(model.computed, NODES, false);
    for (size_t i = 0; i < model.output_count; i++) {
        model.set_output(model.outputs[i]);
        ggml->build_forward_expand(graph, model.outputs[i]);
    }
    return compare(&model, graph);
}
