#include "host/stream.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "host/host.h"
#include "host/policy.h"
#include "host/report.h"
#include "host/tuners.h"
#include "machine/system.h"

enum { HOST_DEFAULT_THREADS = 4 };

static const tm_strategy *resident_strategy(void *user, const gg_tensor *weights,
                                            tunemul_product *product, size_t *workspace_bytes) {
    stream *stream = user;
    return residents_choose(&stream->residents, stream->tuner, weights, product, workspace_bytes);
}

static tunemul_status reserve_workspace(stream *stream, int64_t bytes) {
    if (bytes <= stream->workspace_bytes) return TUNEMUL_OK;
    tm_release(stream->workspace);
    bytes = tm_add(bytes, bytes / 8); // since attention's needs grow with the context
    stream->workspace = tm_allocate(bytes);
    stream->workspace_bytes = stream->workspace ? bytes : 0;
    // A task touches a page of each row of Y, which is more than a core keeps translations for.
    tm_system_prefer_huge_pages(stream->workspace, (size_t)stream->workspace_bytes);
    return stream->workspace ? TUNEMUL_OK : TUNEMUL_NO_MEMORY;
}

// Asking for experts that are in memory already takes time, so it stops when the disk falls quiet.
static void notice_paging(stream *stream) {
    enum { QUIET_GRAPHS = 8 };
    const int64_t reads = tm_system_disk_reads();
    if (stream->graphs > 0 && reads != stream->disk_reads)
        stream->paging_until = stream->graphs + QUIET_GRAPHS;
    stream->disk_reads = reads;
    stream->is_paging = stream->graphs < stream->paging_until;
}

static tunemul_status prepare(stream *stream, gg_graph *graph) {
    const int workers =
        (int)tm_min(stream->threads > 0 ? stream->threads : HOST_DEFAULT_THREADS, TM_MAX_THREADS);
    stream->tuner = tuner_for(workers);
    if (!stream->tuner) return TUNEMUL_FAILED;
    policy_note_tuner(stream->tuner);
    const tm_graph_policy policy = {stream->tuner, policy_prefers_ours, resident_strategy,
                                    stream,        &stream->devices,    &stream->is_paging};
    tm_graph_plan *plan;
    bool is_new;
    TM_TRY(tm_graph_plans_find(&stream->plans, &host.api, graph, &policy, workers, &plan, &is_new));
    if (is_new) {
        tm_graph_plan_log(plan, &host.logger);
        report_what_is_left(&plan->tally);
        // A huge page lies on one NUMA node, and would undo a finer placement.
        if (stream->tuner->machine.topology.numa_nodes <= 1)
            huge_pages_find_weights(&stream->huge_pages, graph);
    }
    if (plan->shadow) {
        TM_TRY(reserve_workspace(stream, plan->workspace_bytes));
        tm_schedule_start(plan->schedule, stream->workspace,
                          stream->tuner->machine.topology.numa_nodes > 1 ? stream->numa_nodes
                                                                         : NULL);
    }
    if (plan->tally.of_experts > 0) notice_paging(stream);
    stream->running = plan;
    return TUNEMUL_OK;
}

gg_graph *stream_begin(stream *stream, gg_graph *graph) {
    stream->running = NULL;
    stream->graph_start = tm_now();
    if (prepare(stream, graph) != TUNEMUL_OK) report_graph_left(tunemul_last_error());
    return stream->running && stream->running->shadow ? stream->running->shadow : graph;
}

int stream_end(stream *stream, int status) {
    const tm_graph_plan *plan = stream->running;
    if (!plan) return status;
    // A program can set the threads by a call that we do not see.
    if (stream->threads == 0 || plan->threads_seen > tm_schedule_workers(plan->schedule))
        stream->threads = plan->threads_seen;
    huge_pages_move(&stream->huge_pages, tm_now() - stream->graph_start);
    tm_tally_add(&stream->tally, &plan->tally);
    // A server ends by being killed, so it reports after 1, 2, 4... graphs.
    const int64_t graphs = ++stream->graphs;
    if (host.is_server && (graphs & (graphs - 1)) == 0)
        report_totals(&stream->tally, graphs, stream->plans.made, stream->residents.bytes);
    if (stream->devices.has_fallen_back && plan->tally.on_devices > 0)
        tm_graph_plans_clear(&stream->plans, &host.api);
    const tunemul_status failure = stream->devices.status;
    stream->devices.status = TUNEMUL_OK;
    if (failure == TUNEMUL_OK) return status;
    stream->devices.has_fallen_back = true;
    tm_graph_plans_clear(&stream->plans, &host.api);
    tm_log(&host.logger, TUNEMUL_LOG_WARNING, "neither a device nor the CPU could finish a matmul");
    return failure == TUNEMUL_NO_MEMORY ? GG_NO_MEMORY : GG_FAILED;
}

void stream_close(stream *stream) {
    report_totals(&stream->tally, stream->graphs, stream->plans.made, stream->residents.bytes);
    tm_graph_plans_clear(&stream->plans, &host.api);
    residents_free(&stream->residents);
    tm_release(stream->workspace);
}
