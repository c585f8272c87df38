// Attention's phases on the library's own parallel-for.
#include "ops/attention.h"

// The workspace holds both phases' task ranges, each worker's scratch, and then the partials.
typedef struct call {
    tm_attention_plan plan;
    tm_job_function *phase;
    tm_task_range *ranges;
    char *scratch;
} call;

static int64_t range_bytes(const tm_attention_plan *plan) {
    return 2 * (int64_t)sizeof(tm_task_range) * plan->workers;
}

int64_t tm_attention_workspace(const tm_attention *attention, tm_isa isa, int workers) {
    const tm_attention_plan plan = tm_plan_attention(attention, isa, workers);
    return range_bytes(&plan) + plan.workers * plan.scratch_bytes + plan.partial_bytes;
}

static void run_phase(void *argument, int index, int workers) {
    (void)workers;
    const call *call = argument;
    call->phase(&call->plan,
                &(tm_worker){.index = index,
                             .ranges = call->ranges,
                             .scratch = call->scratch + index * call->plan.scratch_bytes});
}

void tm_attend(const tm_attention *attention, tm_isa isa, const tm_threads *threads,
               void *workspace) {
    call call = {.plan = tm_plan_attention(attention, isa, threads->team),
                 .phase = tm_attention_run};
    const int workers = call.plan.workers;
    call.ranges = memset(workspace, 0, (size_t)range_bytes(&call.plan));
    call.scratch = (char *)workspace + range_bytes(&call.plan);
    call.plan.partials = call.scratch + workers * call.plan.scratch_bytes;
    tm_parallel_for(threads, workers, run_phase, &call);
    call.phase = tm_attention_join;
    call.ranges += workers;
    if (call.plan.partial_bytes > 0) tm_parallel_for(threads, workers, run_phase, &call);
}
