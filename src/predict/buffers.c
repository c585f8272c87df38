#include "predict/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "runtime/step.h"

enum { FLOAT = sizeof(float), MOST_GAPS = 64, MOST_OPS = 512 };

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
    if (bytes == 0) return (block){0};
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
    if (freed.bytes == 0 || arena->most == TM_TOO_LARGE) return;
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

static int64_t result_bytes(const tm_op *op, tm_batch batch, int64_t keys) {
    const int64_t each = tm_add(op->values, (int64_t)(op->key_values * (double)keys));
    const int64_t values = tm_add(tm_mul(each, op->is_late ? batch.outputs : batch.tokens),
                                  tm_mul(op->state_values, batch.sequences));
    return op->is_stored ? 0 : tm_mul(values, FLOAT);
}

// Each result is freed after the last operation that reads it. Returns the layer's own.
static block allocate_layer(arena *arena, const tm_outline *outline, tm_batch batch, int64_t keys,
                            block input, block last_used_mask) {
    const int32_t count = (int32_t)tm_min(outline->count, MOST_OPS);
    block blocks[MOST_OPS] = {input};
    int32_t last_reader[MOST_OPS] = {0};
    for (int32_t i = 1; i < count; i++)
        for (int s = 0; s < TM_OP_SOURCES; s++)
            if (outline->ops[i].sources[s]) last_reader[tm_op_source(&outline->ops[i], s)] = i;
    for (int32_t i = 1; i < count; i++) {
        const tm_op *op = &outline->ops[i];
        const int64_t bytes = result_bytes(op, batch, keys);
        for (int s = 0; s < TM_OP_SOURCES && op->may_overwrite && blocks[i].bytes == 0; s++) {
            const int32_t source = op->sources[s] - 1;
            if (source < 0 || last_reader[source] != i || blocks[source].bytes != bytes) continue;
            blocks[i] = blocks[source];
            blocks[source].bytes = 0;
        }
        if (blocks[i].bytes == 0) blocks[i] = take(arena, bytes);
        for (int s = 0; s < TM_OP_SOURCES; s++) {
            const int32_t source = tm_op_source(op, s);
            if (source < 0 || last_reader[source] != i) continue;
            give_back(arena, blocks[source]);
            blocks[source].bytes = 0;
        }
        if (op->kind == TM_OP_ATTENTION) give_back(arena, last_used_mask);
        if (last_reader[i] == 0 && i < count - 1) give_back(arena, blocks[i]);
    }
    return blocks[count - 1];
}

// A batch may hold tokens, embeddings or both. The graph has a branch for each, and the results of
// the two that do not run are never freed.
static block allocate_inputs(arena *arena, int64_t rows_bytes, tm_batch batch, bool is_hosts,
                             block masks[2]) {
    if (is_hosts) take(arena, rows_bytes);
    const block mixed = take(arena, is_hosts ? rows_bytes : 0);
    for (int i = 0; i < 2; i++) {
        const int64_t lists =
            batch.lists_rows ? batch.keys[i] * batch.sequences * (int64_t)sizeof(int32_t) : 0;
        masks[i] = take(arena, tm_add(tm_mul(batch.mask_bytes[i], batch.tokens), lists));
    }
    take(arena, tm_mul(batch.kept_values, FLOAT * batch.tokens));
    const block rows = take(arena, rows_bytes);
    if (!is_hosts) return rows;
    const block looked_up = take(arena, rows_bytes);
    take(arena, rows_bytes);
    give_back(arena, mixed);
    give_back(arena, looked_up);
    return rows;
}

int64_t tm_compute_buffer_bytes(const tm_outline *outlines, const tm_layer *layers, int64_t count,
                                tm_batch batch, bool is_hosts) {
    arena arena = {0};
    block masks[2];
    block rows =
        allocate_inputs(&arena, result_bytes(outlines->ops, batch, 0), batch, is_hosts, masks);
    int64_t last_readers[2] = {0};
    for (int64_t i = 0; i < count; i++)
        if (layers[i].heads > 0) last_readers[layers[i].window > 0] = i;
    for (int64_t i = 0; i < count; i++) {
        const int kind = layers[i].window > 0;
        rows = allocate_layer(&arena, &outlines[i], batch, batch.keys[kind], rows,
                              i == last_readers[kind] ? masks[kind] : (block){0});
    }
    return arena.most;
}

// ---- The plug-in's schedule ----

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
    const void *pointers[TM_OP_SOURCES + 1] = {0};
    tm_job job = {"job", .state = pointers, .state_bytes = sizeof pointers, .workers = 1,
                  .accesses = {{0, result->span, TM_WRITES}}};
    for (size_t i = 0; i < TM_OP_SOURCES && sources[i]; i++)
        job.accesses[i + 1] = (tm_access){(i + 1) * sizeof *pointers, sources[i]->span, TM_READS};
    tm_schedule_add(schedule, &job);
}

// A fused operation passes on what it would have read, and a matmul reads its input quantized.
static void schedule_ops(tm_schedule *schedule, const tm_outline *outline, int64_t all_tokens,
                         int64_t outputs) {
    static const planned nothing = {0};
    planned results[MOST_OPS], quantized[MOST_OPS] = {0};
    bool has_matmul[MOST_OPS] = {false};
    for (int32_t i = 0; i < tm_min(outline->count, MOST_OPS); i++) {
        const tm_op *op = &outline->ops[i];
        const int64_t tokens = op->is_late ? outputs : all_tokens;
        const planned *sources[TM_OP_SOURCES + 1] = {0};
        has_matmul[i] = op->kind == TM_OP_MATMUL;
        for (int s = 0, used = 0; s < TM_OP_SOURCES; s++) {
            const int32_t source = tm_op_source(op, s);
            if (source < 0) continue;
            sources[used++] = &results[source];
            has_matmul[i] |= outline->ops[source].is_fused && has_matmul[source];
        }
        if (op->kind == TM_OP_MATMUL && op->sources[0] && tokens > 2) {
            planned *own = &quantized[tm_op_source(op, 0)];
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

tunemul_status tm_outline_phases(const tm_outline *outline, int64_t tokens, int64_t outputs,
                                 tm_phases *phases) {
    *phases = (tm_phases){.count = -1}; // the input is no work
    for (int32_t i = 0; i < outline->count; i++)
        if (tm_mul(outline->ops[i].values, tokens) > INT64_MAX >> 20) return TUNEMUL_OK;
    tm_schedule *schedule = tm_schedule_new(1);
    if (!schedule) return TM_OUT_OF_MEMORY();
    schedule_ops(schedule, outline, tokens, outputs);
    const tunemul_status status = tm_schedule_finish(schedule, &phases->workspace_bytes);
    for (const tm_scheduled_phase *phase = NULL; (phase = tm_schedule_next(schedule, phase));)
        phases->count++;
    tm_schedule_free(schedule);
    return status;
}
