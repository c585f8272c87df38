#include "attention/attention.h"

#include <float.h>
#include <math.h>

#include "attention/kernel.h"
#include "backends/cpu/queue.h"

enum {
    LONGEST_HEAD = 1024,
    ROWS_AHEAD = 32,             // other heads lie between rows, which hides them from the hardware
    MOST_TASK_ROWS = 128,        // enough for decoding the keys not to show
    TASKS_PER_WORKER = 2,        // with fewer, the keys are cut into parts too
    WORKER_MULTIPLIES = 1 << 16, // less work than this does not pay for waking a worker
};

// A task takes some of the rows that share a head of keys: every head of one query, then the
// next's.
typedef struct job {
    const tm_attention *attention;
    const tm_attention_kernel *kernel;
    const tm_panel_kernel *panel;
    int64_t group, rows, lanes; // heads and rows for each head of keys; rows in a panel
    int64_t task_rows, row_groups, tasks, parts;
    int workers;
    // The workspace holds the ranges, each worker's scratch, and then a task's softmaxes for each
    // worker or, if the keys are cut, for each part of each task.
    int64_t softmax_bytes, task_bytes, scratch_floats;
    tm_task_range *ranges;
    float *scratch;
    char *softmaxes;
} job;

typedef struct task {
    int64_t sequence, kv_head, first_row, rows;
} task;

typedef struct block {
    int64_t first_key;
    tm_cache_rows keys, values;
    tm_visible visible[MOST_TASK_ROWS]; // for each of the task's queries
} block;

typedef struct scratch {
    float *scores, *keys, *values, *queries;
} scratch;

static const tm_attention_kernel *kernel_for(tm_isa isa) {
#if defined(__x86_64__)
    if (tm_isa_includes(isa, TM_ISA_AVX512)) return &tm_avx512_attention;
    if (tm_isa_includes(isa, TM_ISA_AVX2)) return &tm_avx2_attention;
#elif defined(__aarch64__)
    if (tm_isa_includes(isa, TM_ISA_DOTPROD)) return &tm_dotprod_attention;
#endif
    (void)isa;
    return NULL;
}

bool tm_attention_supported(const tm_attention *attention, tm_isa isa) {
    const tm_attention_kernel *kernel = kernel_for(isa);
    return kernel && kernel->loads(attention->k.type) && kernel->loads(attention->v.type) &&
           attention->key_length % 8 == 0 && attention->key_length <= LONGEST_HEAD &&
           attention->value_length % 8 == 0 && attention->value_length <= LONGEST_HEAD &&
           attention->kv_heads > 0 && attention->heads % attention->kv_heads == 0;
}

static const tm_panel_kernel *panel_for(const tm_attention *attention,
                                        const tm_attention_kernel *kernel, int64_t rows) {
    // With more of them idle, a wide panel's lanes cost more than they gain.
    if (rows >= kernel->wide->lanes * 7 / 8) return kernel->wide;
    const bool has_sixteens = attention->key_length % 16 == 0 && attention->value_length % 16 == 0;
    return (has_sixteens ? kernel->narrow : kernel->narrow_eights) + tm_min(rows, TM_NARROW_SIZES) -
           1;
}

static job plan(const tm_attention *attention, tm_isa isa, int workers) {
    const int64_t line = TM_CACHE_LINE / sizeof(float);
    const int64_t lengths = attention->key_length + attention->value_length;
    const int64_t kv_heads = attention->sequences * attention->kv_heads;
    job job = {.attention = attention, .group = attention->heads / attention->kv_heads};
    job.rows = attention->queries * job.group;
    job.kernel = kernel_for(isa);
    job.panel = panel_for(attention, job.kernel, job.rows);
    job.lanes = job.panel->lanes;
    const int64_t multiplies = tm_mul(tm_mul(kv_heads * job.rows, attention->keys), lengths);
    job.workers = (int)tm_clamp(multiplies / WORKER_MULTIPLIES, 1, workers);

    const int64_t wanted = job.workers > 1 ? job.workers * TASKS_PER_WORKER : 1;
    job.task_rows = tm_round_up(tm_min(job.rows, MOST_TASK_ROWS), job.lanes);
    job.row_groups = tm_ceil_div(job.rows, job.task_rows);
    job.tasks = kv_heads * job.row_groups;
    job.parts = tm_min(tm_ceil_div(wanted, job.tasks), tm_ceil_div(attention->keys, TM_KEY_BLOCK));
    job.workers = (int)tm_min(job.workers, job.tasks * job.parts);

    job.softmax_bytes =
        (int64_t)sizeof(tm_softmax) + tm_round_up(attention->value_length * job.lanes, line) * 4;
    job.task_bytes = job.task_rows / job.lanes * job.softmax_bytes;
    job.scratch_floats = TM_KEY_BLOCK * (job.lanes + lengths) +
                         tm_round_up(job.task_rows * attention->key_length, line);
    return job;
}

int64_t tm_attention_workspace(const tm_attention *attention, tm_isa isa, int workers) {
    const job job = plan(attention, isa, workers);
    return job.workers * ((int64_t)sizeof(tm_task_range) + job.scratch_floats * 4) +
           (job.parts > 1 ? job.tasks * job.parts : job.workers) * job.task_bytes;
}

static task task_at(const job *job, int64_t index) {
    const int64_t head = index / job->row_groups, first = index % job->row_groups * job->task_rows;
    return (task){head / job->attention->kv_heads, head % job->attention->kv_heads, first,
                  tm_min(job->task_rows, job->rows - first)};
}

static uint8_t *row_at(const tm_head_rows *rows, int64_t sequence, int64_t head, int64_t row) {
    return (uint8_t *)rows->data + sequence * rows->sequence + head * rows->head + row * rows->row;
}

static int64_t query_of(const job *job, const task *task, int64_t row) {
    return (task->first_row + row) / job->group;
}

static int64_t head_of(const job *job, const task *task, int64_t row) {
    return task->kv_head * job->group + (task->first_row + row) % job->group;
}

static tm_softmax *softmax_of(const job *job, char *softmaxes, int64_t row) {
    return (tm_softmax *)(softmaxes + row / job->lanes * job->softmax_bytes);
}

// Where a row's values lie among its panel's queries or outputs.
typedef struct place {
    int64_t first, step;
} place;

static place place_of(const job *job, int64_t lane, int64_t length) {
    return job->panel->is_narrow ? (place){lane * length, 1} : (place){lane, job->lanes};
}

static const tm_half *mask_of(const job *job, const task *task, int64_t query) {
    return (const tm_half *)row_at(&job->attention->mask, task->sequence, 0, query);
}

static void start_task(const job *job, const task *task, float *queries, char *softmaxes) {
    const tm_attention *attention = job->attention;
    const int64_t length = attention->key_length, lanes = job->lanes;
    const float scale = attention->scale;
    memset(softmaxes, 0, (size_t)job->task_bytes);
    for (int64_t row = 0; row < tm_round_up(task->rows, lanes); row++) {
        const int64_t real = tm_min(row, task->rows - 1), lane = row % lanes;
        const float *q = (const float *)row_at(&attention->q, task->sequence,
                                               head_of(job, task, real), query_of(job, task, real));
        const place at = place_of(job, lane, length);
        float *packed = queries + (row - lane) * length + at.first;
        for (int64_t i = 0; i < length; i++) packed[i * at.step] = q[i] * scale;
        // Finite, so that a row with nothing visible yet never subtracts infinity from itself.
        softmax_of(job, softmaxes, row)->highest[lane] = -FLT_MAX;
    }
}

static void attend_panel(const job *job, const task *task, int64_t first_row, const block *block,
                         const scratch *scratch, tm_softmax *softmax) {
    const tm_visible *visible = block->visible;
    const tm_attention *attention = job->attention;
    const int64_t rows = tm_min(job->lanes, task->rows - first_row);
    const int64_t first_query = query_of(job, task, 0);
    const int64_t last_query = query_of(job, task, first_row + rows - 1);
    int64_t count = 0, zeros = TM_KEY_BLOCK;
    for (int64_t query = query_of(job, task, first_row); query <= last_query; query++) {
        count = tm_max(count, visible[query - first_query].end);
        zeros = tm_min(zeros, visible[query - first_query].zeros);
    }
    if (count == 0) return;
    job->panel->score(scratch->queries + first_row * attention->key_length, &block->keys,
                      attention->key_length, count, scratch->scores);
    if (attention->cap != 0) job->kernel->cap(scratch->scores, count * job->lanes, attention->cap);
    for (int64_t lane = 0; lane < rows && zeros < count; lane++) {
        const int64_t query = query_of(job, task, first_row + lane);
        const tm_half *mask = mask_of(job, task, query) + block->first_key;
        for (int64_t key = visible[query - first_query].zeros; key < count; key++) {
            float *score = &scratch->scores[key * job->lanes + lane];
            const uint16_t bits = tm_load_u16(&mask[key]);
            if (bits == TM_HALF_MINUS_INFINITY) *score = -INFINITY; // whatever a stale key gave
            else if (bits != 0) *score += tm_half_value(&mask[key]);
        }
    }
    job->panel->absorb(scratch->scores, &block->values, attention->value_length, count, softmax);
}

static tm_cache_rows find_rows(const task *task, const tm_head_rows *rows, int64_t first_key) {
    const uint8_t *first = row_at(rows, task->sequence, task->kv_head, first_key);
    return (tm_cache_rows){rows->type, first, rows->row, ROWS_AHEAD * rows->row};
}

static void decode(const job *job, tm_cache_rows *rows, int64_t length, int64_t count,
                   float *values) {
    job->kernel->decode(rows, length, count, values);
    *rows =
        (tm_cache_rows){TUNEMUL_F32, (const uint8_t *)values, length * (int64_t)sizeof(float), 0};
}

// A hidden key's weight is 0, but 0 times infinity is a NaN, which would pass from one request's
// cache to another's result. Moved to the key, it reaches just the rows that see it.
static void move_infinities_to_keys(const tm_attention *attention, const scratch *scratch,
                                    int64_t first, int64_t end) {
    for (int64_t key = first; key < end; key++) {
        float *values = scratch->values + key * attention->value_length;
        uint32_t carries = 0; // only the largest exponent carries into the sign
        for (int64_t i = 0; i < attention->value_length; i++)
            carries |= (tm_load_u32(values + i) & 0x7f800000) + 0x800000;
        if (carries >> 31 == 0) continue;
        memset(values, 0, (size_t)attention->value_length * sizeof(float));
        scratch->keys[key * attention->key_length] = NAN;
    }
}

static void attend_block(const job *job, const task *task, int64_t first_key,
                         const scratch *scratch, char *softmaxes) {
    const tm_attention *attention = job->attention;
    const int64_t count = tm_min(TM_KEY_BLOCK, attention->keys - first_key);
    const int64_t first_query = query_of(job, task, 0);
    block block;
    int64_t end = 0, seen_by_all = count;
    for (int64_t query = first_query; query <= query_of(job, task, task->rows - 1); query++) {
        tm_visible *own = &block.visible[query - first_query];
        *own = attention->mask.data
                   ? job->kernel->read_mask(mask_of(job, task, query) + first_key, count)
                   : (tm_visible){count, count};
        end = tm_max(end, own->end);
        seen_by_all = tm_min(seen_by_all, own->zeros);
    }
    if (end == 0) return;
    block.first_key = first_key;
    block.keys = find_rows(task, &attention->k, first_key);
    block.values = find_rows(task, &attention->v, first_key);
    // A narrow panel reads floats in place, if it needs no keys beyond them and no values moved.
    const bool is_whole = seen_by_all == end && end % 8 == 0;
    if (!job->panel->is_narrow || !is_whole || block.keys.type == TUNEMUL_Q8_0 ||
        block.values.type == TUNEMUL_Q8_0) {
        decode(job, &block.keys, attention->key_length, end, scratch->keys);
        decode(job, &block.values, attention->value_length, end, scratch->values);
        move_infinities_to_keys(attention, scratch, seen_by_all, end);
        // Leftovers there could be subnormal, which is slow.
        memset(scratch->keys + end * attention->key_length, 0,
               (size_t)((tm_round_up(end, 8) - end) * attention->key_length) * sizeof(float));
    }
    for (int64_t row = 0; row < task->rows; row += job->lanes)
        attend_panel(job, task, row, &block, scratch, softmax_of(job, softmaxes, row));
}

// Joins the parts' softmaxes, which follow each other. A row that sees nothing gives zeros.
static void finish_task(const job *job, const task *task, char *softmaxes) {
    const tm_attention *attention = job->attention;
    const int64_t length = attention->value_length, lanes = job->lanes;
    for (int64_t row = 0; row < task->rows; row++) {
        const int64_t lane = row % lanes, head = head_of(job, task, row);
        const float sink = attention->sinks ? attention->sinks[head] : -INFINITY;
        float highest = sink;
        for (int64_t part = 0; part < job->parts; part++)
            highest = fmaxf(
                highest, softmax_of(job, softmaxes + part * job->task_bytes, row)->highest[lane]);
        float sum = attention->sinks ? expf(sink - highest) : 0;
        for (int64_t part = 0; part < job->parts; part++) {
            tm_softmax *own = softmax_of(job, softmaxes + part * job->task_bytes, row);
            own->highest[lane] = expf(own->highest[lane] - highest); // now the part's weight
            sum += own->sum[lane] * own->highest[lane];
        }
        float *out =
            (float *)row_at(&attention->out, task->sequence, head, query_of(job, task, row));
        memset(out, 0, (size_t)length * sizeof(float));
        for (int64_t part = 0; part < job->parts && sum != 0; part++) {
            const tm_softmax *own = softmax_of(job, softmaxes + part * job->task_bytes, row);
            const float weight = own->highest[lane] / sum;
            const place at = place_of(job, lane, length);
            for (int64_t i = 0; i < length; i++)
                out[i] += own->outputs[at.first + i * at.step] * weight;
        }
    }
}

static void attend(void *argument, int worker, int workers) {
    const job *job = argument;
    const tm_attention *attention = job->attention;
    scratch scratch = {.scores = job->scratch + worker * job->scratch_floats};
    scratch.keys = scratch.scores + TM_KEY_BLOCK * job->lanes;
    scratch.values = scratch.keys + TM_KEY_BLOCK * attention->key_length;
    scratch.queries = scratch.values + TM_KEY_BLOCK * attention->value_length;
    const int64_t blocks = tm_ceil_div(attention->keys, TM_KEY_BLOCK);
    tm_task_cursor cursor = {.ranges = job->ranges, .workers = workers, .worker = worker};
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        const task task = task_at(job, index / job->parts);
        const int64_t part = index % job->parts;
        char *softmaxes = job->softmaxes + (job->parts > 1 ? index : worker) * job->task_bytes;
        start_task(job, &task, scratch.queries, softmaxes);
        for (int64_t block = blocks * part / job->parts; block < blocks * (part + 1) / job->parts;
             block++)
            attend_block(job, &task, block * TM_KEY_BLOCK, &scratch, softmaxes);
        if (job->parts == 1) finish_task(job, &task, softmaxes);
    }
}

static void join_parts(void *argument, int worker, int workers) {
    const job *job = argument;
    for (int64_t index = worker; index < job->tasks; index += workers) {
        const task task = task_at(job, index);
        finish_task(job, &task, job->softmaxes + index * job->parts * job->task_bytes);
    }
}

void tm_attend(const tm_attention *attention, tm_isa isa, const tm_threads *threads,
               void *workspace) {
    job job = plan(attention, isa, threads->team);
    job.ranges = workspace;
    job.scratch = (float *)(job.ranges + job.workers);
    job.softmaxes = (char *)(job.scratch + job.workers * job.scratch_floats);
    tm_tasks_split(job.ranges, job.workers, job.tasks * job.parts);
    tm_parallel_for(threads, job.workers, attend, &job);
    if (job.parts > 1)
        tm_parallel_for(threads, (int)tm_min(job.workers, job.tasks), join_parts, &job);
}
