// Putting jobs into phases.
#include <stdlib.h>
#include <string.h>

#include "runtime/phases.h"

// Work that moved further would keep its results in memory for long, and save no more barriers.
enum { MOST_PHASES_PASSED = 8 };

tm_schedule *tm_schedule_new(int workers) {
    tm_schedule *schedule = calloc(1, sizeof *schedule);
    if (schedule) schedule->workers = workers;
    return schedule;
}

void tm_schedule_free(tm_schedule *schedule) {
    if (!schedule) return;
    tm_arena_free(&schedule->memory);
    tm_arena_free(&schedule->hazard_memory);
    free(schedule);
}

int tm_schedule_workers(const tm_schedule *schedule) { return schedule->workers; }

static void *keep_in(tm_schedule *schedule, tm_arena *arena, const void *item, size_t bytes) {
    void *kept = schedule->is_out_of_memory ? NULL : tm_arena_take(arena, bytes);
    schedule->is_out_of_memory = !kept;
    return kept && item ? memcpy(kept, item, bytes) : kept;
}

void *tm_schedule_keep(tm_schedule *schedule, const void *item, size_t bytes) {
    return keep_in(schedule, &schedule->memory, item, bytes);
}

tm_span tm_schedule_buffer(tm_schedule *schedule, int64_t bytes) {
    const tm_buffer unused = {schedule->buffers, bytes, .first_phase = -1, .last_phase = -1};
    tm_buffer *buffer = tm_schedule_keep(schedule, &unused, sizeof unused);
    if (buffer) {
        schedule->buffers = buffer;
        schedule->buffer_count++;
    }
    return (tm_span){{buffer, 0}, bytes};
}

static bool conflicts(const tm_scheduled_phase *phase, const tm_hazard *hazards, size_t count) {
    for (const tm_hazard *earlier = phase->hazards; earlier; earlier = earlier->next)
        for (size_t i = 0; i < count; i++)
            if (tm_hazards_conflict(earlier, &hazards[i])) return true;
    return false;
}

tm_scheduled_phase *tm_schedule_obstacle(const tm_schedule *schedule, const tm_hazard *hazards,
                                         size_t count) {
    tm_scheduled_phase *phase = schedule->last;
    while (phase && !phase->foreign_work && !conflicts(phase, hazards, count) &&
           schedule->last->index - phase->index < MOST_PHASES_PASSED)
        phase = phase->previous;
    return phase;
}

static tm_scheduled_phase *append_phase(tm_schedule *schedule) {
    tm_scheduled_phase *phase = tm_schedule_keep(schedule, NULL, sizeof *phase);
    if (!phase) return NULL;
    phase->schedule = schedule;
    phase->previous = schedule->last;
    phase->index = schedule->last ? schedule->last->index + 1 : 0;
    *(schedule->last ? &schedule->last->next : &schedule->first) = phase;
    return schedule->last = phase;
}

tm_scheduled_phase *tm_schedule_phase_after(tm_schedule *schedule, tm_scheduled_phase *obstacle) {
    tm_scheduled_phase *phase = obstacle ? obstacle->next : schedule->first;
    while (phase && phase->job_count == TM_MOST_JOBS) phase = phase->next;
    return phase ? phase : append_phase(schedule);
}

static void extend_life(tm_buffer *buffer, int phase, const tm_hazard *hazard) {
    const bool keeps_to_slab =
        hazard->chain &&
        (int64_t)hazard->span.at.offset + hazard->token_bytes <= hazard->token_stride;
    if (buffer->first_phase < 0) {
        buffer->first_phase = phase;
        buffer->chain = hazard->chain;
        buffer->slab_bytes = hazard->token_stride;
    }
    if (!keeps_to_slab || buffer->chain != hazard->chain ||
        buffer->slab_bytes != hazard->token_stride)
        buffer->chain = NULL;
    buffer->first_phase = (int)tm_min(buffer->first_phase, phase);
    buffer->last_phase = (int)tm_max(buffer->last_phase, phase);
}

void tm_phase_touch(tm_schedule *schedule, tm_scheduled_phase *phase, const tm_hazard *hazard,
                    void *pointer) {
    if (hazard->span.bytes == 0) return;
    tm_hazard *noted = keep_in(schedule, &schedule->hazard_memory, hazard, sizeof *hazard);
    if (!noted) return;
    noted->next = phase->hazards;
    phase->hazards = noted;
    const tm_address at = hazard->span.at;
    if (!at.buffer) {
        memcpy(pointer, &at.offset, sizeof at.offset);
        return;
    }
    extend_life(at.buffer, phase->index, hazard);
    tm_binding *binding =
        tm_schedule_keep(schedule, &(tm_binding){schedule->bindings, pointer, at}, sizeof *binding);
    if (binding) schedule->bindings = binding;
}

static const char *keep_name(tm_schedule *schedule, const char *name) {
    return tm_schedule_keep(schedule, name, strlen(name) + 1);
}

void tm_schedule_add(tm_schedule *schedule, const tm_job *job) {
    tm_hazard hazards[TM_MOST_ACCESSES];
    for (size_t i = 0; i < TM_MOST_ACCESSES; i++)
        hazards[i] = (tm_hazard){.span = job->accesses[i].span, .writes = job->accesses[i].writes};
    tm_scheduled_phase *phase = tm_schedule_phase_after(
        schedule, tm_schedule_obstacle(schedule, hazards, TM_MOST_ACCESSES));
    const char *name = keep_name(schedule, job->name);
    char *state = tm_schedule_keep(schedule, job->state, job->state_bytes);
    if (!phase || !state) return;
    phase->jobs[phase->job_count++] =
        (tm_placed_job){name, job->run, state, job->workers, job->prefetch};
    for (size_t i = 0; i < TM_MOST_ACCESSES; i++)
        tm_phase_touch(schedule, phase, &hazards[i], state + job->accesses[i].field);
    schedule->scratch_bytes = tm_max(schedule->scratch_bytes, job->scratch_bytes);
    schedule->held_bytes = tm_max(schedule->held_bytes, job->held_bytes);
}

void tm_schedule_add_foreign(tm_schedule *schedule, const char *name, void *work) {
    tm_scheduled_phase *phase = append_phase(schedule);
    if (!phase) return;
    phase->foreign_work = work;
    phase->jobs[0].name = keep_name(schedule, name);
}
