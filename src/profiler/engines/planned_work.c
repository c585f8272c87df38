#include "profiler/engines/planned_work.h"

#include <stdlib.h>

#include "ops/convolution.h"

enum { FLOAT = sizeof(float) };

static bool is_ours(const gg_tensor *node, const tunemul_product *product, bool of_experts) {
    (void)node, (void)product, (void)of_experts;
    return true;
}

static tunemul_status plan_experts(const tm_tuner *tuner, const tm_work *work,
                                   tm_operands *operands, tm_sketch *sketch, tm_graph_plan *plan) {
    static const bool is_paging = false;
    const int64_t slots = tm_work_slots(work), tokens = TM_EXPERTS * work->batch / slots;
    *sketch = (tm_sketch){.memory = (char *)operands->y, .bytes = operands->x_bytes};
    gg_tensor *sources[] = {
        tm_sketch_input(sketch, work->type, (tm_extents){work->k, work->n, TM_EXPERTS},
                        tm_operands_take(operands, tm_work_bytes(work))),
        tm_sketch_input(sketch, TUNEMUL_F32,
                        (tm_extents){work->k, work->is_down ? slots : 1, tokens}, operands->x),
        tm_sketch_input(sketch, GG_TYPE_I32, (tm_extents){slots, tokens, 1}, operands->routes),
        NULL};
    tm_sketch_node(sketch, "MUL_MAT_ID", (tm_extents){work->n, slots, tokens}, sources);
    if (sketch->is_full) return TM_FAIL(TUNEMUL_UNSUPPORTED, "it is too large to time");
    tm_device_health no_devices = {.has_fallen_back = true};
    const tm_graph_policy policy = {tuner, is_ours, .devices = &no_devices,
                                    .is_paging = &is_paging};
    return tm_graph_plan_phases(&tm_sketch_host, (gg_graph *)sketch, &policy, work->threads, plan);
}

static tm_token_rows rows_of(const void *data, int64_t length, int64_t heads) {
    return (tm_token_rows){data, length * FLOAT, heads * length * FLOAT, 0};
}

// Both jobs write the same memory, which gives each a phase of its own.
static tunemul_status plan_recurrence(const tm_op_kernels *kernels, const tm_work *work,
                                      tm_operands *operands, tm_graph_plan *plan) {
    const int64_t channels = tm_work_channels(work);
    const tm_span results = {tm_address_of(operands->y), operands->x_bytes};
    const tm_token_rows keys = rows_of(operands->x, work->k, work->kv_heads);
    const tm_token_rows gates = rows_of(operands->x, 1, work->heads);
    tm_convolution convolution = {kernels,
                                  TM_CONVOLVED_TOKENS,
                                  channels,
                                  work->batch,
                                  1,
                                  operands->x,
                                  operands->x,
                                  .inputs = rows_of(operands->x, channels, 1),
                                  .outputs = rows_of(NULL, channels, 1)};
    tm_recurrence recurrence = {kernels,
                                work->kind == TM_WORK_DELTA_NET,
                                work->heads,
                                work->batch,
                                1,
                                work->n,
                                work->k,
                                work->kv_heads,
                                .queries = keys,
                                .keys = keys,
                                .values = rows_of(operands->x, work->n, work->heads),
                                .gates = gates,
                                .rates = gates,
                                .outputs = rows_of(NULL, work->n, work->heads),
                                .old_states = tm_operands_take(operands, tm_work_bytes(work)),
                                .new_states =
                                    (char *)(operands->y + work->batch * work->heads * work->n)};
    tm_job jobs[] = {tm_convolution_job(&convolution, work->threads),
                     tm_recurrence_job(&recurrence, work->threads)};
    jobs[0].accesses[0] = (tm_access){offsetof(tm_convolution, outputs.data), results, TM_WRITES};
    jobs[1].accesses[0] = (tm_access){offsetof(tm_recurrence, outputs.data), results, TM_WRITES};
    plan->schedule = tm_schedule_new(work->threads);
    if (!plan->schedule) return TM_OUT_OF_MEMORY();
    for (size_t i = 0; i < TM_COUNT(jobs); i++) tm_schedule_add(plan->schedule, &jobs[i]);
    return tm_schedule_finish(plan->schedule, &plan->workspace_bytes);
}

tunemul_status tm_plan_work(const tm_tuner *tuner, const tm_work *work, tm_operands *operands,
                            tm_graph_plan *plan) {
    const tm_op_kernels *kernels = tm_op_kernels_for(tuner->machine.isa);
    if (!kernels) return TM_FAIL(TUNEMUL_UNSUPPORTED, "the plug-in has no kernels for this CPU");
    if (tm_is_recurrence(work)) return plan_recurrence(kernels, work, operands, plan);
    tm_sketch *sketch = malloc(sizeof *sketch);
    const tunemul_status status =
        sketch ? plan_experts(tuner, work, operands, sketch, plan) : TM_OUT_OF_MEMORY();
    free(sketch);
    return status;
}
