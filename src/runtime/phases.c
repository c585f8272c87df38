// Listing and running a finished schedule's phases.
#include "runtime/phases.h"

#include "base/text.h"
#include "machine/system.h"
#include "runtime/chain.h"

const tm_scheduled_phase *tm_schedule_next(const tm_schedule *schedule,
                                           const tm_scheduled_phase *phase) {
    return phase ? phase->next : schedule->first;
}

void *tm_phase_foreign_work(const tm_scheduled_phase *phase) { return phase->foreign_work; }

void tm_phase_describe(const tm_scheduled_phase *phase, char *text, size_t size) {
    text[0] = '\0';
    for (int i = 0; i < tm_max(1, phase->job_count); i++) {
        const tm_placed_job *job = &phase->jobs[i];
        char steps[512];
        if (!job->name) tm_chain_describe(job->state, steps, sizeof steps);
        tm_append_item(text, size, job->name ? job->name : steps);
    }
}

static tm_task_range *ranges_of(const tm_schedule *schedule, int bank, int job) {
    return (tm_task_range *)schedule->workspace + (bank * TM_MOST_JOBS + job) * schedule->workers;
}

static void note_node(_Atomic uint8_t *own) {
    const uint8_t node = (uint8_t)tm_system_numa_node();
    // The others keep their copy of the line for as long as no thread moves.
    if (atomic_load_explicit(own, memory_order_relaxed) != node)
        atomic_store_explicit(own, node, memory_order_relaxed);
}

static void run_as(const tm_scheduled_phase *phase, int index) {
    const tm_schedule *schedule = phase->schedule;
    if (schedule->nodes && phase->index == 0) note_node(&schedule->nodes[index]);
    for (int job = 0; job < phase->next_job_count; job++) {
        tm_task_range *range = ranges_of(schedule, !phase->bank, job) + index;
        atomic_store_explicit(&range->claimed, 0, memory_order_relaxed);
        atomic_store_explicit(&range->stolen, 0, memory_order_relaxed);
    }
    char *own = schedule->workspace + tm_schedule_range_bytes(schedule) +
                index * (schedule->scratch_bytes + schedule->held_bytes);
    tm_held held = {.data = own + schedule->scratch_bytes};
    tm_worker worker = {index, NULL, schedule->nodes, own, &held};
    for (int i = 0; i < phase->job_count; i++) {
        const tm_placed_job *job = &phase->jobs[i];
        if (index >= job->workers) continue;
        worker.ranges = ranges_of(schedule, phase->bank, i);
        job->run(job->state, &worker);
    }
    const tm_placed_job *next = phase->next ? phase->next->jobs : NULL;
    if (!worker.ranges && next && next->prefetch && index < next->workers) {
        worker.ranges = ranges_of(schedule, !phase->bank, 0);
        next->prefetch(next->state, &worker);
    }
}

void tm_phase_run(const tm_scheduled_phase *phase, int thread, int threads) {
    for (int index = thread; index < phase->schedule->workers; index += threads)
        run_as(phase, index);
}
