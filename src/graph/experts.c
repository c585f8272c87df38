#include "graph/experts.h"

#include "machine/system.h"

enum { MOST_STACKS = 4 };

// The matmuls that use a routing add their weights to this as they are planned.
typedef struct stacks {
    int count;
    struct {
        const char *first;
        int64_t stride;
    } each[MOST_STACKS];
} stacks;

typedef struct read_ahead {
    const tm_routing *routing;
    const stacks *stacks;
    const bool *is_paging;
    int workers;
} read_ahead;

static void route(const void *ids, char *const *rows) {
    tm_route_tokens(ids, rows[1], (tm_routing *)rows[0]);
}

static void ask_for_experts(const void *state, const tm_worker *worker) {
    const read_ahead *job = state;
    if (!*job->is_paging) return;
    const tm_routing *routing = job->routing;
    for (int64_t i = worker->index; i < job->stacks->count * routing->group_count;
         i += job->workers) {
        const int64_t stack = i / routing->group_count, stride = job->stacks->each[stack].stride;
        const int64_t expert = routing->groups[i % routing->group_count].matrix;
        if (expert != TM_NO_EXPERT)
            tm_system_read_ahead(job->stacks->each[stack].first + expert * stride, (size_t)stride);
    }
}

static tm_expert_ids ids_of(const gg_tensor *node) {
    const gg_tensor *ids = node->sources[2];
    return (tm_expert_ids){node->sources[0]->extents[2], ids->extents[1], ids->extents[0],
                           gg_stride(ids, 1), gg_stride(ids, 0)};
}

static tm_memo *memo_of(tm_builder *builder, const gg_tensor *node) {
    const tm_expert_ids ids = ids_of(node);
    return tm_memo_of(builder, node->sources[2], &ids, sizeof ids);
}

tm_span tm_routing_of(tm_builder *builder, const gg_tensor *node) {
    tm_memo *memo = memo_of(builder, node);
    if (!memo || memo->span.bytes > 0) return memo ? memo->span : (tm_span){0};
    const tm_expert_ids ids = ids_of(node);
    memo->span = tm_schedule_buffer(builder->schedule, tm_routing_bytes(&ids));
    tm_schedule_add_step(builder->schedule,
                         &(tm_step){.name = "route",
                                    .function = route,
                                    .parameters = &ids,
                                    .parameter_bytes = sizeof ids,
                                    .extents = {1, 1, 1},
                                    .operands = {{.row = memo->span},
                                                 {.row = tm_span_of(builder, node->sources[2])}}});
    memo->kept = tm_schedule_keep(builder->schedule, NULL, sizeof(stacks));
    const read_ahead job = {NULL, memo->kept, builder->policy->is_paging,
                            tm_schedule_workers(builder->schedule)};
    tm_schedule_add(builder->schedule,
                    &(tm_job){"read ahead", ask_for_experts, &job, sizeof job, job.workers,
                              .accesses = {{offsetof(read_ahead, routing), memo->span, TM_READS}}});
    return memo->span;
}

void tm_read_ahead(tm_builder *builder, const gg_tensor *node, const gg_tensor *weights) {
    const tm_memo *memo = memo_of(builder, node);
    stacks *all = memo ? memo->kept : NULL;
    if (!all || all->count == MOST_STACKS || !gg_is_contiguous(weights)) return;
    all->each[all->count].first = weights->data;
    all->each[all->count++].stride = gg_stride(weights, 2);
}
