// Giving a schedule's buffers their places. Those that are never in use together share memory.
#include <stdlib.h>
#include <string.h>

#include "runtime/chain.h"

static int64_t whole_lines(int64_t bytes) { return tm_round_up(bytes, TM_CACHE_LINE); }

static int by_first_phase(const void *a, const void *b) {
    const tm_buffer *first = *(tm_buffer *const *)a, *second = *(tm_buffer *const *)b;
    if (first->first_phase != second->first_phase) return first->first_phase - second->first_phase;
    return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

// Each takes the first gap that fits among the live ones, which are listed by rising offset.
static int64_t place_shared(tm_buffer **buffers, size_t count, int64_t start) {
    qsort(buffers, count, sizeof(tm_buffer *), by_first_phase);
    tm_buffer *live = NULL;
    int64_t end = start;
    for (size_t i = 0; i < count; i++) {
        tm_buffer *buffer = buffers[i], **link = &live;
        const int64_t bytes = whole_lines(buffer->bytes);
        buffer->offset = start;
        while (*link) {
            tm_buffer *other = *link;
            if (other->last_phase < buffer->first_phase) {
                *link = other->next;
                continue;
            }
            if (tm_add(buffer->offset, bytes) <= other->offset) break;
            buffer->offset = tm_add(other->offset, whole_lines(other->bytes));
            link = &other->next;
        }
        buffer->next = *link;
        *link = buffer;
        end = tm_max(end, tm_add(buffer->offset, bytes));
    }
    return end;
}

static void link_banks(tm_schedule *schedule) {
    int bank = 0, job_count = 0;
    for (tm_scheduled_phase *phase = schedule->last; phase; phase = phase->previous) {
        phase->hazards = NULL;
        if (phase->foreign_work) continue;
        phase->bank = bank ^= 1;
        phase->next_job_count = job_count;
        job_count = phase->job_count;
    }
}

tunemul_status tm_schedule_finish(tm_schedule *schedule, int64_t *workspace_bytes) {
    tm_buffer **shared =
        tm_arena_take(&schedule->hazard_memory, schedule->buffer_count * sizeof(tm_buffer *));
    if (!shared || schedule->is_out_of_memory) return TM_OUT_OF_MEMORY();
    size_t count = 0;
    for (tm_buffer *buffer = schedule->buffers; buffer; buffer = buffer->next) {
        if (buffer->chain) {
            buffer->offset = buffer->chain->scratch_bytes;
            buffer->chain->scratch_bytes += whole_lines(buffer->slab_bytes);
            schedule->scratch_bytes = tm_max(schedule->scratch_bytes, buffer->chain->scratch_bytes);
        } else if (buffer->first_phase >= 0) {
            shared[count++] = buffer;
        }
    }
    schedule->scratch_bytes = whole_lines(schedule->scratch_bytes);
    schedule->held_bytes = tm_add(whole_lines(schedule->held_bytes), TM_WORKER_GAP);
    const int64_t own_bytes =
        tm_mul(tm_add(schedule->scratch_bytes, schedule->held_bytes), schedule->workers);
    *workspace_bytes =
        place_shared(shared, count, tm_add(tm_schedule_range_bytes(schedule), own_bytes));
    link_banks(schedule);
    tm_chains_finish(schedule);
    tm_arena_free(&schedule->hazard_memory);
    return *workspace_bytes == TM_TOO_LARGE ? TM_OUT_OF_MEMORY() : TUNEMUL_OK;
}

void tm_schedule_start(tm_schedule *schedule, void *workspace, _Atomic uint8_t *nodes) {
    // An earlier run may have been cut short, or have been of another schedule.
    memset(workspace, 0, (size_t)tm_schedule_range_bytes(schedule));
    schedule->nodes = nodes;
    if (schedule->workspace == workspace) return;
    schedule->workspace = workspace;
    for (const tm_binding *binding = schedule->bindings; binding; binding = binding->next) {
        const tm_address at = binding->address;
        if (at.buffer->chain) continue;
        const char *pointer = schedule->workspace + at.buffer->offset + at.offset;
        memcpy(binding->pointer, &pointer, sizeof pointer);
    }
}
