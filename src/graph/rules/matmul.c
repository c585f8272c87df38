// A matmul by itself, on the CPU or on a device.
#include "graph/matmuls.h"
#include "graph/rules.h"

typedef struct device_job {
    const tm_strategy *strategy;
    tunemul_product product;
    void *workspace;
    tm_device_health *health;
} device_job;

// Only the CPU's kernels ask for workers, when they redo the work of a device that has failed.
static void run_in_turn(void *health, int workers, tunemul_task task, void *argument) {
    ((tm_device_health *)health)->has_fallen_back = true;
    for (int worker = 0; worker < workers; worker++) task(argument, worker, workers);
}

static void run_on_device(const void *state, const tm_worker *worker) {
    (void)worker;
    const device_job *job = state;
    const tunemul_status status =
        tm_run(job->strategy, &job->product, &(tm_threads){run_in_turn, job->health, 1},
               job->workspace, NULL);
    if (status != TUNEMUL_OK) job->health->status = status;
}

bool tm_rule_matmul(tm_builder *builder, tm_value *node) {
    tm_matmul_node matmul;
    size_t bytes;
    if (!tm_takes_matmul(builder, node, &matmul)) return false;
    const tm_strategy *strategy = tm_device_strategy_for(builder, &matmul, &bytes);
    if (!strategy) return tm_add_cpu_matmul(builder, &matmul, NULL);
    const gg_tensor *y = node->tensor;
    const device_job job = {strategy, matmul.product, NULL, builder->policy->devices};
    const tm_span workspace = tm_schedule_buffer(builder->schedule, tm_max(1, (int64_t)bytes));
    tm_schedule_add(
        builder->schedule,
        &(tm_job){
            strategy->name, run_on_device, &job, sizeof job, .workers = 1,
            .accesses = {
                {offsetof(device_job, product.y), tm_span_of(builder, y), TM_WRITES},
                {offsetof(device_job, product.w), tm_span_of(builder, y->sources[0]), TM_READS},
                {offsetof(device_job, product.x), tm_span_of(builder, y->sources[1]), TM_READS},
                {offsetof(device_job, workspace), workspace, TM_WRITES}}});
    node->planned.is_on_device = true;
    return true;
}
