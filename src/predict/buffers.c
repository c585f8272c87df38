#include "predict/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "runtime/step.h"

enum { FLOAT = sizeof(float), ALIGNMENT = 32, MOST_GAPS = 256, MOST_OPS = 512 };

// ---- ggml's graph allocator ----

typedef struct block {
    int64_t offset, bytes;
} block;

// It takes the smallest gap that fits, and else grows at the end.
typedef struct arena {
    block gaps[MOST_GAPS]; // by rising offset
    int gap_count;
    int64_t end, most;
} arena;

static void remove_gap(arena *arena, int index) {
    memmove(&arena->gaps[index], &arena->gaps[index + 1],
            (size_t)(--arena->gap_count - index) * sizeof(block));
}

static block take(arena *arena, int64_t bytes) {
    int best = -1;
    for (int i = 0; i < arena->gap_count; i++)
        if (arena->gaps[i].bytes >= bytes &&
            (best < 0 || arena->gaps[i].bytes <= arena->gaps[best].bytes))
            best = i;
    const block taken = {best < 0 ? arena->end : arena->gaps[best].offset, bytes};
    if (best < 0) {
        arena->end = tm_add(arena->end, bytes);
        arena->most = tm_max(arena->most, arena->end);
    } else {
        arena->gaps[best] = (block){taken.offset + bytes, arena->gaps[best].bytes - bytes};
        if (arena->gaps[best].bytes == 0) remove_gap(arena, best);
    }
    return taken;
}

static void give_back(arena *arena, block freed) {
    if (arena->most == TM_TOO_LARGE) return;
    int at = 0;
    while (at < arena->gap_count) {
        const block gap = arena->gaps[at];
        if (gap.offset > freed.offset + freed.bytes) break;
        if (gap.offset + gap.bytes < freed.offset) {
            at++;
            continue;
        }
        freed = (block){tm_min(gap.offset, freed.offset), gap.bytes + freed.bytes};
        remove_gap(arena, at);
    }
    if (freed.offset + freed.bytes == arena->end) {
        arena->end = freed.offset;
    } else if (arena->gap_count < MOST_GAPS) {
        memmove(&arena->gaps[at + 1], &arena->gaps[at],
                (size_t)(arena->gap_count++ - at) * sizeof(block));
        arena->gaps[at] = freed;
    }
}

static int64_t result_bytes(const tm_op *op, tm_batch batch, bool is_hosts) {
    if (op->is_stored || (op->is_on_host && !is_hosts)) return 0;
    const int64_t tokens = op->is_late ? batch.outputs : batch.tokens;
    double values =
        (double)op->values * (double)tokens + (double)op->state_values * (double)batch.sequences;
    if (op->compression > 0)
        batch.keys[TM_CONTEXT] =
            tm_round_up(tm_ceil_div(batch.keys[TM_CONTEXT], op->compression), TM_CONTEXT_STEP);
    for (int kind = 0; kind < 2; kind++) {
        const int64_t keys = tm_min(batch.keys[kind], op->most_keys ? op->most_keys : INT64_MAX);
        values += (double)keys * (op->score_values[kind] * (double)tokens + op->key_values[kind]);
    }
    return values < 0x1p56 ? tm_round_up((int64_t)values * FLOAT, ALIGNMENT) : TM_TOO_LARGE;
}

// Inputs come first. A result is freed after the last operation that reads it, if any does.
int64_t tm_compute_buffer_bytes(const tm_outline *outline, int32_t end, tm_batch batch,
                                bool is_hosts, int64_t *offsets) {
    enum { FREED = -1 };
    arena arena = {0};
    for (int32_t turn = 0; turn < 2 * outline->reached; turn++) {
        const int32_t index = outline->order[turn % outline->reached];
        const tm_op *op = &outline->ops[index];
        if ((op->kind == TM_OP_INPUT) != (turn < outline->reached)) continue;
        const int64_t bytes = index < end ? result_bytes(op, batch, is_hosts) : 0;
        offsets[index] = FREED;
        for (int s = 0; s < TM_OP_SOURCES && op->may_overwrite && offsets[index] == FREED; s++) {
            const int32_t source = op->sources[s] - 1;
            if (source < 0 || outline->ops[source].last_reader != index + 1 ||
                result_bytes(&outline->ops[source], batch, is_hosts) != bytes)
                continue;
            offsets[index] = offsets[source];
            offsets[source] = FREED;
        }
        if (offsets[index] == FREED && bytes > 0) offsets[index] = take(&arena, bytes).offset;
        for (int s = 0; s < TM_OP_SOURCES; s++) {
            const int32_t source = tm_op_source(op, s);
            if (source < 0 || outline->ops[source].last_reader != index + 1 ||
                offsets[source] == FREED)
                continue;
            give_back(&arena, (block){offsets[source],
                                      result_bytes(&outline->ops[source], batch, is_hosts)});
            offsets[source] = FREED;
        }
    }
    return arena.most;
}

// ---- The plug-in's schedule ----

enum { MOST_READ = 4 };

typedef struct planned {
    tm_span span;
    int64_t row_bytes;
} planned;

static tm_operand operand_of(const planned *result) {
    return (tm_operand){{result->span.at, result->span.bytes ? result->row_bytes : 0},
                        {0, 0, result->row_bytes}};
}

static planned new_result(tm_schedule *schedule, int64_t row_bytes, int64_t tokens) {
    return (planned){tm_schedule_buffer(schedule, tm_mul(row_bytes, tokens)),
                     .row_bytes = row_bytes};
}

static void add_step(tm_schedule *schedule, int64_t tokens, const planned *result,
                     const planned *const *sources) {
    static const int no_parameters = 0;
    tm_step step = {"step",         NULL,
                    &no_parameters, sizeof no_parameters,
                    {1, 1, tokens}, result->row_bytes / FLOAT,
                    tokens,         .operands = {operand_of(result)}};
    for (int i = 1; i < TM_MOST_OPERANDS && sources[i - 1]; i++)
        step.operands[i] = operand_of(sources[i - 1]);
    tm_schedule_add_step(schedule, &step);
}

static void add_job(tm_schedule *schedule, const planned *result, const planned *const *sources) {
    const void *pointers[MOST_READ + 1] = {0};
    tm_job job = {"job", .state = pointers, .state_bytes = sizeof pointers, .workers = 1,
                  .accesses = {{0, result->span, TM_WRITES}}};
    for (size_t i = 0; i < MOST_READ && sources[i]; i++)
        job.accesses[i + 1] = (tm_access){(i + 1) * sizeof *pointers, sources[i]->span, TM_READS};
    tm_schedule_add(schedule, &job);
}

// A fused operation passes on what it would have read, and a matmul reads its input quantized.
// What earlier layers made counts as one input, which is result 0.
static void schedule_ops(tm_schedule *schedule, const tm_outline *outline, int32_t first,
                         int32_t count, int64_t all_tokens) {
    static const planned nothing = {0};
    planned results[MOST_OPS + 1] = {0}, quantized[MOST_OPS + 1] = {0};
    bool has_matmul[MOST_OPS + 1] = {false};
    for (int32_t i = 1; i <= count; i++) {
        const tm_op *op = &outline->ops[first + i - 1];
        if (!op->is_reached || op->kind == TM_OP_INPUT) continue;
        const int64_t tokens = op->is_late ? 1 : all_tokens;
        const planned *sources[TM_OP_SOURCES + 1] = {0};
        has_matmul[i] = op->kind == TM_OP_MATMUL;
        for (int s = 0, used = 0; s < TM_OP_SOURCES; s++) {
            const int32_t index = tm_op_source(op, s),
                          source = (int32_t)tm_max(0, index - first + 1);
            if (index < 0 || outline->ops[index].kind == TM_OP_INPUT) continue;
            if (source == 0 && results[0].row_bytes == 0) {
                results[0] =
                    new_result(schedule, tm_mul(outline->ops[index].values, FLOAT), all_tokens);
                add_job(schedule, &results[0], (const planned *[]){NULL});
            }
            sources[used++] = &results[source];
            has_matmul[i] |= outline->ops[index].is_fused && has_matmul[source];
        }
        if (op->kind == TM_OP_MATMUL && sources[0] && tokens > 2) {
            planned *own = &quantized[sources[0] - results];
            if (own->row_bytes == 0) {
                *own = new_result(schedule, sources[0]->row_bytes / 32 * 9, tokens);
                add_step(schedule, tokens, own, (const planned *[]){sources[0], NULL, NULL});
            }
            sources[0] = own;
        }
        results[i] = op->is_fused ? *(sources[0] ? sources[0] : &nothing)
                                  : new_result(schedule, tm_mul(op->values, FLOAT), tokens);
        if (op->is_fused || results[i].row_bytes == 0) continue;
        if (has_matmul[i] || (op->kind != TM_OP_ROWS && op->kind != TM_OP_SCALING))
            add_job(schedule, &results[i], sources);
        else add_step(schedule, tokens, &results[i], sources);
    }
}

tunemul_status tm_outline_phases(const tm_outline *outline, int64_t index, int64_t tokens,
                                 tm_phases *phases) {
    const int32_t first = outline->firsts[index], end = outline->firsts[index + 1];
    *phases = (tm_phases){0};
    for (int32_t i = first; i < end; i++)
        for (int s = -1; s < TM_OP_SOURCES; s++) {
            const int32_t each = s < 0 ? i : tm_op_source(&outline->ops[i], s);
            if (each >= 0 && tm_mul(outline->ops[each].values, tokens) > INT64_MAX >> 20)
                return TUNEMUL_OK;
        }
    tm_schedule *schedule = tm_schedule_new(1);
    if (!schedule) return TM_OUT_OF_MEMORY();
    schedule_ops(schedule, outline, first, (int32_t)tm_min(end - first, MOST_OPS), tokens);
    const tunemul_status status = tm_schedule_finish(schedule, &phases->workspace_bytes);
    for (const tm_scheduled_phase *phase = NULL; (phase = tm_schedule_next(schedule, phase));)
        phases->count++;
    phases->count = tm_max(0, phases->count - 1); // the input is no work
    tm_schedule_free(schedule);
    return status;
}
