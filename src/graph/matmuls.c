#include "graph/matmuls.h"

#include <inttypes.h>
#include <stdio.h>

#include "devices/cpu/driver.h"
#include "graph/experts.h"
#include "kernels/fast_types.h"

enum {
    SHORTEST_ROW = 32,      // kernels quantize a whole block, which shorter rows would waste
    MOST_UNSHARED_ROWS = 2, // each worker quantizes so few sooner than it would get another's
    HINT = 1, // among a node's parameters. The first is the precision of the sums; ours are F32
    ACTIVATION_PRECISION = 3,
    PRECISION_Q8 = 30, // a higher number allows less precision
};

static tunemul_strides strides_of(const gg_tensor *tensor) {
    return (tunemul_strides){
        gg_stride(tensor, 0), gg_stride(tensor, 1), {gg_stride(tensor, 2), gg_stride(tensor, 3)}};
}

static bool allows_our_precision(const gg_tensor *node) {
    const int32_t least = node->parameters[ACTIVATION_PRECISION];
    const tunemul_type type = node->sources[0]->type;
    return least == 0 || least >= PRECISION_Q8 || type == TUNEMUL_F32 || type == TUNEMUL_F16;
}

static bool read_experts(const gg_tensor *node, tunemul_product *product) {
    const gg_tensor *x = node->sources[1], *ids = node->sources[2];
    const int64_t routes = node->extents[1] * node->extents[2];
    product->batches[0] = product->w_batches[0];
    product->m = tm_ceil_div(routes, product->w_batches[0]);
    product->y_strides.batch[0] = product->m * product->y_strides.row;
    return ids->type == GG_TYPE_I32 && routes < INT32_MAX && product->w_batches[0] < INT32_MAX &&
           product->w_batches[1] == 1 && gg_has_dense_rows(node) &&
           (x->extents[1] == 1 || x->extents[1] == node->extents[1]);
}

bool tm_read_matmul(const tm_ggml_host *host, const gg_tensor *node, tm_isa isa,
                    tm_matmul_node *matmul) {
    const char *op = host->op_name(node->op);
    *matmul = (tm_matmul_node){.node = node, .of_experts = strcmp(op, "MUL_MAT_ID") == 0};
    if ((!matmul->of_experts && strcmp(op, "MUL_MAT") != 0) || gg_values(node) == 0) return false;
    const gg_tensor *w = node->sources[0], *x = node->sources[1];
    matmul->product = (tunemul_product){.struct_size = sizeof matmul->product,
                                        .type = w->type,
                                        .m = x->extents[1],
                                        .n = w->extents[1],
                                        .k = w->extents[0],
                                        .w = w->data,
                                        .w_strides = strides_of(w),
                                        .x_strides = strides_of(x),
                                        .y_strides = strides_of(node),
                                        .batches = {x->extents[2], x->extents[3]},
                                        .w_batches = {w->extents[2], w->extents[3]}};
    return gg_uses_only(node, matmul->of_experts ? 3 : 2, ACTIVATION_PRECISION + 1) &&
           node->parameters[HINT] == 0 && node->parameters[2] == 0 && allows_our_precision(node) &&
           x->type == TUNEMUL_F32 && node->type == TUNEMUL_F32 && gg_values(w) > 0 &&
           tm_has_own_kernels(w->type, isa) && gg_stride(w, 0) == tunemul_block_bytes(w->type) &&
           w->extents[1] >= TM_PANEL && w->extents[0] >= SHORTEST_ROW &&
           (!matmul->of_experts || read_experts(node, &matmul->product)) &&
           tm_product_check(&matmul->product) == TUNEMUL_OK;
}

bool tm_takes_matmul(const tm_builder *builder, const tm_value *node, tm_matmul_node *matmul) {
    const tm_graph_policy *policy = builder->policy;
    return tm_read_matmul(builder->index.host, node->tensor, policy->tuner->machine.isa, matmul) &&
           policy->prefers_ours(node->tensor, &matmul->product, matmul->of_experts);
}

const tm_strategy *tm_device_strategy_for(const tm_builder *builder, tm_matmul_node *matmul,
                                          size_t *workspace_bytes) {
    const tm_graph_policy *policy = builder->policy;
    // Only the CPU routes rows.
    if (matmul->of_experts || policy->devices->has_fallen_back) return NULL;
    tunemul_product kept = matmul->product;
    const tm_strategy *strategy =
        policy->resident_strategy(policy->user, matmul->node->sources[0], &kept, workspace_bytes);
    if (strategy) matmul->product = kept;
    else strategy = tm_tuner_strategy(policy->tuner, &matmul->product, workspace_bytes);
    return strategy && strategy->device ? strategy : NULL;
}

// NULL if the CPU backend is turned off.
static const tm_strategy *cpu_strategy(const tm_tuner *tuner, tunemul_product product) {
    const tm_strategy *strategy = tm_tuner_strategy(tuner, &product, NULL);
    if (strategy && tm_cpu_blocking(strategy)) return strategy;
    return tm_default_strategy(&tuner->strategies, &product, "cpu");
}

const tm_blocking *tm_cpu_blocking_for(const tm_builder *builder, const tunemul_product *product) {
    const tm_strategy *strategy = cpu_strategy(builder->policy->tuner, *product);
    return strategy ? tm_cpu_blocking(strategy) : NULL;
}

// One blocking for each range of rows that an expert can be expected to get.
static const tm_blocking *choose_for_experts(const tm_tuner *tuner, tunemul_product one_expert,
                                             int64_t most_rows, tm_matmul *job) {
    const tm_choices *choices = tm_selector_find(
        &tuner->selector, (tunemul_shape){one_expert.type, one_expert.n, one_expert.k});
    const tm_blocking *last = NULL;
    int count = 0;
    one_expert.m = 1;
    for (size_t i = 0; choices && i < choices->count; i++) {
        const tm_strategy *strategy = cpu_strategy(tuner, one_expert);
        if (!strategy) return NULL;
        if (tm_cpu_blocking(strategy) != last && count < TM_MOST_BLOCKINGS) count++;
        last = tm_cpu_blocking(strategy);
        job->blockings[count - 1] = *last;
        job->up_to[count - 1] = choices->ranges[i].up_to;
        if (choices->ranges[i].up_to >= most_rows) break;
        one_expert.m = choices->ranges[i].up_to + 1;
    }
    if (last) job->up_to[count - 1] = INT64_MAX;
    return last;
}

typedef struct quantizing {
    const tm_format *format;
    int64_t length, stride, unit_stride;
} quantizing;

static void quantize_row(const void *parameters, char *const *rows) {
    const quantizing *row = parameters;
    tm_quantize_row(row->format, rows[1], row->stride, row->length, rows[0], row->unit_stride);
}

// As [unit][row].
tm_span tm_add_quantizing(tm_builder *builder, const tm_format *format, tm_operand rows,
                          int64_t length, int64_t stride, const int64_t extents[TM_ROW_AXES]) {
    const int64_t units = tm_ceil_div(length, TM_UNIT), bytes = format->unit_bytes;
    const quantizing row = {format, length, stride, extents[0] * extents[1] * extents[2] * bytes};
    const tm_span all = tm_schedule_buffer(builder->schedule, tm_mul(units, row.unit_stride));
    const tm_operand result = {{all.at, (units - 1) * row.unit_stride + bytes},
                               {bytes, extents[0] * bytes, extents[0] * extents[1] * bytes}};
    tm_schedule_add_step(builder->schedule, &(tm_step){"quantize",
                                                       quantize_row,
                                                       &row,
                                                       sizeof row,
                                                       {extents[0], extents[1], extents[2]},
                                                       length,
                                                       builder->tokens,
                                                       .operands = {result, rows}});
    return all;
}

// Matmuls that follow each other on the same activations quantize them once.
static tm_span quantized(tm_builder *builder, const gg_tensor *x, const tm_format *format) {
    tm_memo *memo = tm_memo_of(builder, x, &format, sizeof(const tm_format *));
    if (!memo) return (tm_span){0};
    if (memo->span.bytes == 0)
        memo->span = tm_add_quantizing(builder, format, tm_rows_of(builder, x), x->extents[0],
                                       gg_stride(x, 0), x->extents + 1);
    return memo->span;
}

// Returns the workers that it is to have, or 0 if it has no strategy.
static int choose_kernels(const tm_builder *builder, const tm_matmul_node *matmul, tm_matmul *job) {
    const tm_tuner *tuner = builder->policy->tuner;
    const gg_tensor *node = matmul->node;
    tunemul_product *product = &job->product;
    const int workers = tm_schedule_workers(builder->schedule);
    if (!matmul->of_experts) {
        const tm_strategy *strategy = cpu_strategy(tuner, *product);
        if (!strategy) return 0;
        job->blockings[0] = *tm_cpu_blocking(strategy);
        if (tm_product_matrices(product) == 1 && tm_product_rows(product) > MOST_UNSHARED_ROWS)
            job->x_format = job->blockings[0].kernel->format;
        return (int)tm_min(workers, strategy->threads);
    }
    const int64_t tokens = node->extents[2];
    const tm_blocking *largest =
        choose_for_experts(tuner, *product, tm_min(tokens, TM_MOST_GROUP_ROWS), job);
    product->m = node->extents[1];
    product->batches[0] = tokens;
    product->x_strides.row = gg_broadcast_stride(node->sources[1], 1);
    product->y_strides = strides_of(node);
    if (largest && tokens > 1 && node->sources[1]->extents[1] == 1)
        job->x_format = largest->kernel->format;
    return largest ? workers : 0;
}

#define ACCESS(field, span, writes) ((tm_access){offsetof(tm_matmul, field), span, writes})

static void add_job(tm_builder *builder, const tm_matmul *matmul, const tm_access *accesses,
                    size_t count) {
    char name[96];
    snprintf(name, sizeof name, "%s%s %s %" PRId64 "x%" PRId64,
             matmul->is_gated         ? "gated "
             : matmul->norm.normalize ? "normed "
                                      : "",
             matmul->experts ? "experts" : "matmul", matmul->type->name, matmul->product.n,
             matmul->product.k);
    tm_job job = {name,
                  tm_matmul_run,
                  matmul,
                  sizeof *matmul,
                  matmul->workers,
                  matmul->scratch_bytes,
                  matmul->held_bytes,
                  .prefetch = tm_matmul_prefetch};
    memcpy(job.accesses, accesses, count * sizeof *accesses);
    tm_schedule_add(builder->schedule, &job);
}

void tm_add_quantized_matmul(tm_builder *builder, const tunemul_product *product,
                             const tm_blocking *blocking, tm_span y, tm_span w, tm_span x) {
    tm_matmul job = {
        .product = *product, .blockings = {*blocking}, .x_format = blocking->kernel->format};
    tm_matmul_plan(&job, tm_schedule_workers(builder->schedule));
    const tm_access accesses[] = {ACCESS(product.y, y, TM_WRITES), ACCESS(product.w, w, TM_READS),
                                  ACCESS(x, x, TM_READS)};
    add_job(builder, &job, accesses, TM_COUNT(accesses));
}

bool tm_add_cpu_matmul(tm_builder *builder, const tm_matmul_node *matmul,
                       const tm_gate_tensors *gate) {
    const gg_tensor *node = matmul->node, *x = node->sources[1];
    const tm_gate_tensors own = gate ? *gate : (tm_gate_tensors){.result = node};
    tm_matmul job = {.product = matmul->product,
                     .experts = matmul->of_experts,
                     .is_gated = gate != NULL,
                     .gating = own.gating};
    const gg_tensor *norm = matmul->norm;
    if (norm)
        job.norm = (tm_norm_of_x){builder->kernels->rms_norm, builder->kernels->multiply,
                                  .parameters = {x->extents[0], gg_float_parameter(norm, 0), 0}};
    const int workers = choose_kernels(builder, matmul, &job);
    if (workers == 0) return false;
    const tunemul_product *product = &job.product;
    if (job.experts || tm_product_matrices(product) == 1)
        builder->tokens = job.experts ? product->batches[0] : tm_product_rows(product);
    tm_matmul_plan(&job, workers);
    const tm_span routing = job.experts ? tm_routing_of(builder, node) : (tm_span){0};
    if (job.experts && gate) tm_read_ahead(builder, node, gate->w);
    if (job.experts) tm_read_ahead(builder, node, node->sources[0]);
    const int64_t grouping[] = {(int64_t)(uintptr_t)routing.at.buffer, product->m,
                                product->batches[0], product->w_batches[0], product->w_batches[1]};
    const tm_memo *source = tm_memo_of(builder, x, grouping, sizeof grouping);
    job.x_source = source ? source->number : 0;
    const tm_span shared = job.x_format ? quantized(builder, x, job.x_format) : (tm_span){0};
    const tm_access accesses[] = {
        ACCESS(product.y, tm_span_of(builder, own.result), TM_WRITES),
        ACCESS(product.w, tm_span_of(builder, node->sources[0]), TM_READS),
        ACCESS(product.x,
               tm_span_of(builder, norm             ? norm->sources[0]
                                   : job.held_bytes ? x
                                                    : NULL),
               TM_READS),
        ACCESS(norm.factors, tm_span_of(builder, norm ? x->sources[1] : NULL), TM_READS),
        ACCESS(x, shared, TM_READS),
        ACCESS(routing, routing, TM_READS),
        ACCESS(gating.w, tm_span_of(builder, own.w), TM_READS),
        ACCESS(gating.gate_bias, tm_span_of(builder, own.gate_bias), TM_READS),
        ACCESS(gating.bias, tm_span_of(builder, own.bias), TM_READS)};
    add_job(builder, &job, accesses, TM_COUNT(accesses));
    return true;
}
