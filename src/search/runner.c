#include "search/runner.h"

#include "backends/kernel_table.h"
#include "base/clock.h"
#include "base/memory.h"
#include "devices/backends.h"
#include "graph/plan.h"

tunemul_status tm_layer_runner_open(const tm_tuner *tuner, tm_layer_runner *runner) {
    enum { RESULT_WIDTHS = 24 }; // for each token of the largest layer; few are ever touched
    *runner = (tm_layer_runner){.tuner = {.machine = tuner->machine, .threads = tuner->threads}};
    TM_TRY(
        tm_cpu_backend.open(&runner->tuner.machine, &runner->backend, &runner->tuner.strategies));
    TM_TRY(tm_layer_inputs_open(&tuner->machine, &runner->inputs));
    runner->result_bytes =
        runner->inputs.width * RESULT_WIDTHS * TM_MOST_LAYER_TOKENS * (int64_t)sizeof(float);
    runner->results = tm_allocate(runner->result_bytes);
    return runner->results ? tm_tuner_refresh(&runner->tuner) : TUNEMUL_NO_MEMORY;
}

void tm_layer_runner_free(tm_layer_runner *runner) {
    tm_release(runner->results);
    tm_release(runner->workspace);
    tm_layer_inputs_free(&runner->inputs);
    tm_tuner_free(&runner->tuner);
    tm_backend_close(&runner->backend);
}

tunemul_status tm_layer_runner_use(tm_layer_runner *runner, const tm_core *core) {
    tm_cpu_set_core(&runner->tuner.strategies, &runner->tuner.machine, core);
    return tm_tuner_refresh(&runner->tuner);
}

static bool is_ours(const gg_tensor *node, const tunemul_product *product, bool of_experts) {
    (void)node, (void)product, (void)of_experts;
    return true;
}

static tunemul_status reserve_workspace(tm_layer_runner *runner, int64_t bytes) {
    if (bytes <= runner->workspace_bytes) return TUNEMUL_OK;
    tm_release(runner->workspace);
    runner->workspace = tm_allocate(bytes);
    runner->workspace_bytes = runner->workspace ? bytes : 0;
    if (!runner->workspace) return TUNEMUL_NO_MEMORY;
    memset(runner->workspace, 0, (size_t)bytes); // so that no run pays for its page faults
    return TUNEMUL_OK;
}

static void run_phase(void *phase, int worker, int workers) {
    tm_phase_run(phase, worker, workers);
}

static void wake(void *argument, int worker, int workers) {
    (void)argument, (void)worker, (void)workers;
}

static tunemul_status run_plan(tm_layer_runner *runner, const tm_graph_plan *plan,
                               double *seconds) {
    const tm_threads *threads = &runner->tuner.threads;
    TM_TRY(reserve_workspace(runner, plan->workspace_bytes));
    tm_schedule_start(plan->schedule, runner->workspace, NULL);
    tm_parallel_for(threads, threads->team, wake, NULL);
    const double start = tm_now();
    for (const tm_scheduled_phase *phase = NULL;
         (phase = tm_schedule_next(plan->schedule, phase));) {
        const gg_tensor *left = tm_phase_foreign_work(phase);
        if (left)
            return TM_FAIL(TUNEMUL_UNSUPPORTED, "no rule takes a layer's %s on this CPU",
                           tm_sketch_host.op_name(left->op));
        tm_parallel_for(threads, threads->team, run_phase, (void *)phase);
    }
    *seconds = tm_now() - start;
    return TUNEMUL_OK;
}

tunemul_status tm_run_layer(tm_layer_runner *runner, tm_layer layer, double *seconds,
                            const gg_tensor **result) {
    runner->sketch = (tm_sketch){.memory = runner->results, .bytes = runner->result_bytes};
    *result = tm_sketch_layer(&runner->sketch, &runner->inputs, layer);
    if (runner->sketch.is_full) return TM_FAIL(TUNEMUL_FAILED, "a layer is too large to time");
    static const bool is_paging = false;
    tm_device_health no_devices = {.has_fallen_back = true};
    const tm_graph_policy policy = {&runner->tuner, is_ours, .devices = &no_devices,
                                    .is_paging = &is_paging};
    tm_graph_plan plan = {0};
    tunemul_status status = tm_graph_plan_phases(&tm_sketch_host, (gg_graph *)&runner->sketch,
                                                 &policy, runner->tuner.threads.team, &plan);
    if (status == TUNEMUL_OK) status = run_plan(runner, &plan, seconds);
    tm_graph_plan_free(&tm_sketch_host, &plan);
    return status;
}
