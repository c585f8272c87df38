#include "graph/plan.h"

#include "backends/kernel_table.h"
#include "graph/rules.h"

static bool apply_rules(tm_builder *builder, tm_value *node) {
#define RULE_ROW(op, name) {#op, tm_rule_##name},
    static const struct {
        const char *op;
        tm_rule *rule;
    } rules[] = {TM_RULES(RULE_ROW)};
    if (!tm_can_read_sources(builder, node)) return false;
    for (size_t i = 0; i < TM_COUNT(rules); i++)
        if (rules[i].op[0] == node->op[0] && tm_value_is(node, rules[i].op) &&
            rules[i].rule(builder, node))
            return true;
    return false;
}

// Returns whether that is news.
static bool pin(tm_value *value) {
    if (!value || !tm_value_is_private(value)) return false;
    return value->root->is_pinned = true;
}

// Plans as if only our own work touched the internal tensors. Returns false if a node that is left
// to the host showed otherwise; its tensors are then pinned for the next attempt.
static bool attempt(tm_builder *builder) {
    tm_graph_index *index = &builder->index;
    for (size_t i = 0; i <= index->slot_mask; i++)
        if (index->slots[i]) index->slots[i]->planned = (struct tm_planned_value){0};
    bool holds = true;
    for (tm_value *node = index->nodes; node < index->nodes + index->node_count; node++) {
        if (!node->computes) continue;
        if (!node->planned.is_replaced && !apply_rules(builder, node)) {
            node->planned.is_foreign = true;
            tm_schedule_add_foreign(builder->schedule, node->op, node->tensor);
            holds &= !pin(node);
            for (int i = 0; i < GG_SOURCES; i++) holds &= !pin(tm_source(builder, node, i));
        }
        if (node->root != node) node->root->planned.writes++;
    }
    return holds;
}

typedef struct shadow_phase {
    const tm_scheduled_phase *phase;
    tm_graph_plan *plan; // only in the first
} shadow_phase;

static void run_phase(gg_tensor *result, int thread, int threads, void *user) {
    (void)result;
    const shadow_phase *own = user;
    if (own->plan && thread == 0) own->plan->threads_seen = threads;
    tm_phase_run(own->phase, thread, threads);
}

// The host aborts if it runs out of memory, so it is given ours.
static tunemul_status build_shadow(const tm_ggml_host *host, tm_graph_plan *plan) {
    enum { ALL_THREADS = -1 };
    const tm_ggml *ggml = &host->ggml;
    size_t count = 0, ours = 0;
    for (const tm_scheduled_phase *phase = NULL; (phase = tm_schedule_next(plan->schedule, phase));
         count++)
        ours += !tm_phase_foreign_work(phase);
    plan->tally.phases = (int64_t)count;
    if (ours == 0) return TUNEMUL_OK;
    const size_t bytes = ours * ggml->tensor_overhead() + ggml->graph_overhead_custom(count, false);
    void *memory = tm_arena_take(&plan->memory, bytes);
    shadow_phase *own = tm_arena_take(&plan->memory, ours * sizeof *own);
    if (!memory || !own) return TM_OUT_OF_MEMORY();
    plan->context = ggml->init((gg_context_options){bytes, memory, true});
    if (!plan->context) return TM_OUT_OF_MEMORY();
    plan->shadow = ggml->new_graph_custom(plan->context, count, false);
    own->plan = plan;
    for (const tm_scheduled_phase *phase = NULL;
         (phase = tm_schedule_next(plan->schedule, phase));) {
        gg_tensor *node = tm_phase_foreign_work(phase);
        if (!node) {
            own->phase = phase;
            node = host->custom_4d(plan->context, TUNEMUL_F32, 1, 1, 1, 1, NULL, 0, run_phase,
                                   ALL_THREADS, own++);
            if (host->marks_nodes) node->flags |= GG_MUST_COMPUTE;
        }
        host->graph_add_node(plan->shadow, node);
    }
    return TUNEMUL_OK;
}

static tunemul_status build(tm_builder *builder, int workers, tm_graph_plan *plan) {
    do {
        tm_schedule_free(plan->schedule);
        builder->schedule = plan->schedule = tm_schedule_new(workers);
        builder->tokens = 0;
        if (!plan->schedule) return TM_OUT_OF_MEMORY();
    } while (!attempt(builder));
    const tm_graph_index *index = &builder->index;
    plan->question_length = index->question_length;
    plan->questions = tm_arena_take(&plan->memory, index->question_length * sizeof(int));
    if (!plan->questions || builder->is_out_of_memory) return TM_OUT_OF_MEMORY();
    memcpy(plan->questions, index->questions, index->question_length * sizeof(int));
    plan->tally = tm_tally_of(index, builder->policy->tuner->machine.isa);
    return tm_schedule_finish(plan->schedule, &plan->workspace_bytes);
}

tunemul_status tm_graph_plan_phases(const tm_ggml_host *host, gg_graph *graph,
                                    const tm_graph_policy *policy, int workers,
                                    tm_graph_plan *plan) {
    tm_builder builder = {.policy = policy,
                          .kernels = tm_op_kernels_for(policy->tuner->machine.isa),
                          .core = tm_cpu_core(&policy->tuner->strategies)};
    tunemul_status status = tm_graph_index_build(host, graph, &builder.index);
    if (status == TUNEMUL_OK) status = build(&builder, workers, plan);
    tm_arena_free(&builder.index.memory);
    return status;
}

tunemul_status tm_graph_plan_make(const tm_ggml_host *host, gg_graph *graph,
                                  const tm_graph_policy *policy, int workers, tm_graph_plan *plan) {
    TM_TRY(tm_graph_plan_phases(host, graph, policy, workers, plan));
    return build_shadow(host, plan);
}

void tm_graph_plan_free(const tm_ggml_host *host, tm_graph_plan *plan) {
    if (plan->context) host->ggml.free(plan->context);
    tm_schedule_free(plan->schedule);
    tm_arena_free(&plan->memory);
}

void tm_graph_plan_log(const tm_graph_plan *plan, const tm_logger *logger) {
    if (logger->level < TUNEMUL_LOG_DEBUG) return;
    tm_log(logger, TUNEMUL_LOG_DEBUG, "plan: %lld nodes in %lld phases on %d threads, %lld KiB",
           (long long)plan->tally.nodes, (long long)plan->tally.phases,
           tm_schedule_workers(plan->schedule), (long long)plan->workspace_bytes >> 10);
    int number = 0;
    for (const tm_scheduled_phase *phase = NULL;
         (phase = tm_schedule_next(plan->schedule, phase));) {
        char jobs[960];
        tm_phase_describe(phase, jobs, sizeof jobs);
        tm_log(logger, TUNEMUL_LOG_DEBUG, "%5d  %s%s", ++number,
               tm_phase_foreign_work(phase) ? "the host's " : "", jobs);
    }
}
