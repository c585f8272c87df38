// MUL_MAT_ID: each token names some experts. An expert's rows become one product, and the experts
// that get the same strategy run as one job.
#include <inttypes.h>

#include "base/size.h"
#include "stream.h"

typedef struct expert {
    int64_t rows, placed;
    expert_job *job;
    int64_t group; // its index there
} expert;

static int64_t chosen_expert(const gg_tensor *node, int64_t token, int64_t choice) {
    const gg_tensor *ids = node->sources[2];
    return (int32_t)tm_load_u32((const char *)ids->data + (size_t)token * ids->strides[1] +
                                (size_t)choice * ids->strides[0]);
}

static tunemul_status count_rows(const gg_tensor *node, expert *experts, int64_t count) {
    memset(experts, 0, (size_t)count * sizeof *experts);
    for (int64_t token = 0; token < node->extents[2]; token++) {
        for (int64_t choice = 0; choice < node->extents[1]; choice++) {
            const int64_t chosen = chosen_expert(node, token, choice);
            if (chosen < 0 || chosen >= count)
                return TM_FAIL(TUNEMUL_INVALID, "there is no expert %" PRId64, chosen);
            experts[chosen].rows++;
        }
    }
    return TUNEMUL_OK;
}

// Any strategy is right for any rows, so past the limit the last job takes the rest. NULL if
// none is the CPU's.
static expert_job *job_for(stream *stream, const operation *operation, int64_t rows) {
    const tm_tuner *tuner = stream->tuner;
    const tm_strategy *strategy = tm_select(&tuner->selector, operation_shape(operation), rows);
    if (!strategy || !tm_cpu_kernel(strategy)) {
        tunemul_product alone = operation->product;
        alone.m = rows;
        strategy = tm_default_strategy(&tuner->strategies, &alone, "cpu");
    }
    if (!strategy) return NULL;
    // One expert alone may have been too small to share among all threads, but several are not.
    if (strategy->threads < tuner->threads.team)
        strategy = tm_cpu_on_most_threads(&tuner->strategies, strategy);
    for (size_t i = 0; i < stream->job_count; i++)
        if (stream->jobs[i].strategy == strategy || i == MOST_EXPERT_JOBS - 1)
            return &stream->jobs[i];
    expert_job *job = &stream->jobs[stream->job_count++];
    job->strategy = strategy;
    job->routing = (tm_routing){0};
    return job;
}

// The jobs' arrays follow the experts in the same memory.
static tunemul_status form_jobs(stream *stream, const operation *operation, expert *experts,
                                int64_t count) {
    stream->job_count = 0;
    for (expert *expert = experts; expert < experts + count; expert++) {
        if (expert->rows == 0) continue;
        expert->job = job_for(stream, operation, expert->rows);
        if (!expert->job) return TM_FAIL(TUNEMUL_UNSUPPORTED, "the cpu backend is turned off");
        tm_routing *routing = &expert->job->routing;
        expert->group = routing->group_count++;
        routing->route_count += expert->rows;
        routing->most_rows = tm_max(routing->most_rows, expert->rows);
    }
    void *memory = experts + count;
    for (size_t i = 0; i < stream->job_count; i++) {
        tm_routing *routing = &stream->jobs[i].routing;
        routing->groups = memory;
        routing->routes = (tm_route *)(routing->groups + routing->group_count);
        routing->y = (char **)(routing->routes + routing->route_count);
        memory = routing->y + routing->route_count;
        routing->route_count = 0; // counted again as they are placed
    }
    for (int64_t i = 0; i < count; i++) {
        if (experts[i].rows == 0) continue;
        tm_group *group = &experts[i].job->routing.groups[experts[i].group];
        *group =
            (tm_group){i, experts[i].group ? group[-1].first + group[-1].rows : 0, experts[i].rows};
    }
    return TUNEMUL_OK;
}

static void place_rows(const gg_tensor *node, expert *experts) {
    const gg_tensor *x = node->sources[1];
    for (size_t token = 0; token < (size_t)node->extents[2]; token++) {
        for (size_t choice = 0; choice < (size_t)node->extents[1]; choice++) {
            expert *expert = &experts[chosen_expert(node, (int64_t)token, (int64_t)choice)];
            tm_routing *routing = &expert->job->routing;
            const size_t x_row = choice % (size_t)x->extents[1];
            routing->y[routing->groups[expert->group].first + expert->placed] =
                (char *)node->data + token * node->strides[2] + choice * node->strides[1];
            routing->routes[routing->route_count++] =
                (tm_route){(const char *)x->data + token * x->strides[2] + x_row * x->strides[1],
                           expert->group, expert->placed++};
        }
    }
}

// As a layer's gate and up projections are: they then form the same jobs.
static bool are_twins(const gg_tensor *a, const gg_tensor *b) {
    const gg_tensor *w = a->sources[0], *other = b->sources[0];
    return a->sources[1] == b->sources[1] && a->sources[2] == b->sources[2] &&
           w->type == other->type && memcmp(w->extents, other->extents, sizeof w->extents) == 0;
}

tunemul_status stream_run_experts(stream *stream, const operation *operation) {
    const gg_tensor *node = operation->node;
    const int64_t count = operation->product.w_batches[0];
    const int64_t rows = node->extents[1] * node->extents[2];
    const bool shared = stream->routed && are_twins(stream->routed, node);
    TM_TRY(buffer_reserve(&stream->routing_memory,
                          tm_add(tm_mul(count, sizeof(expert) + sizeof(tm_group)),
                                 tm_mul(rows, sizeof(tm_route) + sizeof(char *)))));
    expert *experts = stream->routing_memory.data;
    TM_TRY(count_rows(node, experts, count));
    TM_TRY(form_jobs(stream, operation, experts, count));
    place_rows(node, experts);
    for (expert_job *job = stream->jobs; job < stream->jobs + stream->job_count; job++) {
        const tm_cpu_call call = {job->strategy, &operation->product, &job->routing, shared};
        TM_TRY(buffer_reserve(&job->workspace, tm_cpu_workspace(&call)));
        tm_cpu_multiply(&call, &stream->tuner->threads, job->workspace.data);
    }
    stream->routed = node;
    stream->tally.shared_roundings += shared;
    return TUNEMUL_OK;
}
