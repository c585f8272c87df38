// Running attention's tasks.
#include "ops/attention.h"

#include <float.h>
#include <math.h>

#include "kernels/attention.h"

typedef tm_attention_plan plan;

typedef struct task {
    int64_t sequence, kv_head, first_row, rows;
} task;

typedef struct block {
    int64_t first_key;
    const int32_t *gathered; // NULL, or which key each is
    tm_cache_rows keys, values;
    tm_visible visible[TM_MOST_TASK_ROWS]; // for each of the task's rows of the mask
} block;

// The keys that a task's rows see in blocks that are full of gaps, until they fill a block.
typedef struct gathering {
    task band; // whose rows decide which those are
    int64_t count;
    int32_t keys[TM_KEY_BLOCK];
} gathering;

// How many of a block's first keys all rows see, one row sees, and any row may see.
typedef struct sight {
    int64_t by_all, by_one, end;
} sight;

typedef struct scratch {
    char *softmaxes; // unless the keys are cut into parts
    float *scores, *keys, *values, *queries;
} scratch;

static task task_at(const plan *plan, int64_t index) {
    const int64_t head = index / plan->row_groups, kv_heads = plan->attention.kv_heads;
    const int64_t first = index % plan->row_groups * plan->task_rows;
    return (task){head / kv_heads, head % kv_heads, first,
                  tm_min(plan->task_rows, plan->rows - first)};
}

static uint8_t *row_at(const tm_head_rows *rows, int64_t sequence, int64_t head, int64_t row) {
    return (uint8_t *)rows->data + sequence * rows->sequence + head * rows->head + row * rows->row;
}

static int64_t query_of(const plan *plan, const task *task, int64_t row) {
    return (task->first_row + row) / plan->group;
}

static int64_t head_of(const plan *plan, const task *task, int64_t row) {
    return task->kv_head * plan->group + (task->first_row + row) % plan->group;
}

static float *floats_of(const plan *plan, const tm_head_rows *rows, const task *task, int64_t row) {
    return (float *)row_at(rows, task->sequence, head_of(plan, task, row),
                           query_of(plan, task, row));
}

static tm_softmax *softmax_of(const plan *plan, char *softmaxes, int64_t row) {
    return (tm_softmax *)(softmaxes + row / plan->lanes * plan->softmax_bytes);
}

static const tm_half *mask_of(const plan *plan, const task *task, int64_t row) {
    const tm_attention *attention = &plan->attention;
    return (const tm_half *)row_at(
        &attention->mask, task->sequence,
        attention->mask_heads > 1 ? head_of(plan, task, row) % attention->mask_heads : 0,
        query_of(plan, task, row));
}

// Its place in a block's `visible`.
static int64_t mask_index(const plan *plan, const task *task, int64_t row) {
    return (task->first_row % plan->mask_group + row) / plan->mask_group;
}

// The heads up to a power of two have evenly falling exponents, and any others lie between those.
static float slope_of(const tm_attention *attention, int64_t head) {
    if (!(attention->max_bias > 0)) return 1;
    int64_t whole = 1;
    while (2 * whole <= attention->heads) whole *= 2;
    const float steps = head < whole ? (float)(head + 1) : (float)(head - whole) + 0.5F;
    return exp2f(-attention->max_bias * steps / (float)whole);
}

// `room` is for one that has to be joined from its two parts.
static const float *query_at(const plan *plan, const task *task, int64_t row, float *room) {
    const tm_attention *attention = &plan->attention;
    const float *start = floats_of(plan, &attention->q, task, row);
    if (attention->end_length == 0) return start;
    const int64_t length = attention->key_length - attention->end_length;
    memcpy(room + length, floats_of(plan, &attention->q_ends, task, row),
           (size_t)attention->end_length * sizeof(float));
    return memcpy(room, start, (size_t)length * sizeof(float));
}

static void start_task(const plan *plan, const task *task, const scratch *scratch,
                       char *softmaxes) {
    const tm_attention *attention = &plan->attention;
    memset(softmaxes, 0, (size_t)plan->task_bytes);
    for (int64_t first = 0; first < task->rows; first += plan->lanes) {
        const float *rows[TM_WIDEST_PANEL];
        for (int64_t lane = 0; lane < plan->lanes; lane++) {
            rows[lane] = query_at(plan, task, tm_min(first + lane, task->rows - 1),
                                  scratch->keys + lane * attention->key_length);
            // Finite, so that a row with nothing visible yet never subtracts infinity from itself.
            softmax_of(plan, softmaxes, first)->highest[lane] = -FLT_MAX;
        }
        plan->panel->pack(rows, attention->key_length, attention->scale,
                          scratch->queries + first * attention->key_length);
    }
}

static void apply_mask(const plan *plan, const task *task, int64_t row, const block *block,
                       int64_t count, float *scores) {
    const tm_visible visible = block->visible[mask_index(plan, task, row)];
    const tm_half *mask = mask_of(plan, task, row) + block->first_key;
    const float slope = slope_of(&plan->attention, head_of(plan, task, row));
    for (int64_t key = visible.zeros; key < count; key++) {
        float *score = &scores[key * plan->lanes];
        const tm_half *own = &mask[block->gathered ? block->gathered[key] : key];
        const uint16_t bits = tm_load_u16(own);
        if (bits == TM_HALF_MINUS_INFINITY) *score = -INFINITY; // whatever a stale key gave
        else if (bits != 0) *score += slope * tm_half_value(own);
    }
}

static void attend_panel(const plan *plan, const task *task, int64_t first_row, const block *block,
                         const scratch *scratch, tm_softmax *softmax) {
    const tm_attention *attention = &plan->attention;
    const int64_t rows = tm_min(plan->lanes, task->rows - first_row);
    const int64_t last = mask_index(plan, task, first_row + rows - 1);
    int64_t count = 0, zeros = TM_KEY_BLOCK;
    for (int64_t i = mask_index(plan, task, first_row); i <= last; i++) {
        count = tm_max(count, block->visible[i].end);
        zeros = tm_min(zeros, block->visible[i].zeros);
    }
    if (count == 0) return;
    plan->panel->score(scratch->queries + first_row * attention->key_length, &block->keys,
                       attention->key_length, count, scratch->scores);
    if (attention->cap != 0)
        plan->kernel->cap(scratch->scores, count * plan->lanes, attention->cap);
    for (int64_t lane = 0; lane < rows && zeros < count; lane++)
        apply_mask(plan, task, first_row + lane, block, count, scratch->scores + lane);
    plan->panel->absorb(scratch->scores, &block->values, attention->value_length, count,
                        attention->key_block, softmax);
}

static const int32_t *key_rows_of(const plan *plan, const task *task) {
    return plan->attention.key_rows + task->sequence * plan->attention.key_rows_stride / 4;
}

static tm_cache_rows cache_rows(const task *task, const tm_head_rows *rows, int64_t first,
                                const int32_t *index) {
    return (tm_cache_rows){.type = rows->type,
                           .first = row_at(rows, task->sequence, task->kv_head, first),
                           .stride = rows->row,
                           .index = index};
}

// A request that has had the cache to itself has its rows in order, and they need no index.
static tm_cache_rows find_rows(const plan *plan, const task *task, const tm_head_rows *rows,
                               int64_t first_key, int64_t count) {
    const tm_attention *attention = &plan->attention;
    const int32_t *index = NULL;
    if (attention->key_rows) {
        index = key_rows_of(plan, task) + first_key;
        int64_t disorder = index[0] < 0;
        for (int64_t i = 1; i < count; i++) disorder |= index[i] - i - index[0];
        first_key = disorder ? 0 : index[0];
        if (!disorder) index = NULL;
    }
    return cache_rows(task, rows, first_key, index);
}

static void decode(const plan *plan, tm_cache_rows *rows, int64_t length, int64_t count,
                   float *values) {
    plan->kernel->decode(rows, length, count, values);
    *rows = (tm_cache_rows){.type = TUNEMUL_F32,
                            .first = (const uint8_t *)values,
                            .stride = (length + TM_ROW_PADDING) * (int64_t)sizeof(float)};
}

// A hidden key's weight is 0, but 0 times infinity is a NaN, which would pass from one request's
// cache to another's result. Moved to the key, it reaches just the rows that see it.
static void move_infinities_to_keys(const tm_attention *attention, const block *block, float *keys,
                                    int64_t first, int64_t end) {
    for (int64_t key = first; key < end; key++) {
        float *values = (float *)(block->values.first + key * block->values.stride);
        uint32_t carries = 0; // only the largest exponent carries into the sign
        for (int64_t i = 0; i < attention->value_length; i++)
            carries |= (tm_load_u32(values + i) & 0x7f800000) + 0x800000;
        if (carries >> 31 == 0) continue;
        memset(values, 0, (size_t)attention->value_length * sizeof(float));
        keys[key * (attention->key_length + TM_ROW_PADDING) + attention->key_length - 1] = NAN;
    }
}

// The next block's rows usually follow this one's.
static tm_upcoming_rows rows_after(const tm_cache_rows *rows, int64_t length, int64_t count) {
    return (tm_upcoming_rows){rows->first + TM_KEY_BLOCK * rows->stride, rows->stride,
                              tm_row_bytes(tm_type_find(rows->type), length),
                              rows->index ? 0 : count};
}

// The first of so many shares, which is taken off the rows.
static tm_upcoming_rows take_share(tm_upcoming_rows *rows, int64_t shares) {
    tm_upcoming_rows share = *rows;
    share.count = tm_ceil_div(rows->count, shares);
    rows->first += share.count * rows->stride;
    rows->count -= share.count;
    return share;
}

// Without an index, a panel reads on to the next multiple of 8 rows.
static bool can_read_in_place(const tm_cache_rows *rows, int64_t count) {
    if (!rows->index)
        return count % 8 == 0 && (rows->type == TUNEMUL_F16 || rows->type == TUNEMUL_F32);
    int32_t signs = 0;
    for (int64_t i = 0; i < count; i++) signs |= rows->index[i];
    return rows->type == TUNEMUL_F16 && signs >= 0;
}

static int64_t mask_count(const plan *plan, const task *task) {
    return mask_index(plan, task, task->rows - 1) + 1;
}

static const tm_half *mask_at(const plan *plan, const task *task, int64_t index) {
    return mask_of(plan, task, tm_min(index * plan->mask_group, task->rows - 1));
}

// The rows that would be one task for a single worker. What is gathered depends on them, and not
// on the task, so that the number of workers changes no bits.
static task band_of(const plan *plan, const task *task) {
    const int64_t first = task->first_row / TM_MOST_TASK_ROWS * TM_MOST_TASK_ROWS;
    return (struct task){task->sequence, task->kv_head, first,
                         tm_min(TM_MOST_TASK_ROWS, plan->rows - first)};
}

// Narrow panels read the cache in place where they can, unless values might have to be moved.
static void prepare_block(const plan *plan, block *block, int64_t seen_by_all, int64_t end,
                          const scratch *scratch) {
    const tm_attention *attention = &plan->attention;
    if (plan->panel->is_narrow && seen_by_all >= end && can_read_in_place(&block->keys, end) &&
        can_read_in_place(&block->values, end))
        return;
    decode(plan, &block->keys, attention->key_length, end, scratch->keys);
    if (!attention->values_start_keys)
        decode(plan, &block->values, attention->value_length, end, scratch->values);
    else
        block->values =
            (tm_cache_rows){TUNEMUL_F32, block->keys.first, .stride = block->keys.stride};
    move_infinities_to_keys(attention, block, scratch->keys, seen_by_all, end);
    // Leftovers there could be subnormal, which is slow.
    memset((char *)scratch->keys + end * block->keys.stride, 0,
           (size_t)((tm_round_up(end, 8) - end) * block->keys.stride));
}

static void attend_gathered(const plan *plan, const task *task, gathering *gathering,
                            const scratch *scratch, char *softmaxes) {
    const tm_attention *attention = &plan->attention;
    const int64_t count = gathering->count;
    if (count == 0) return;
    gathering->count = 0;
    int32_t rows[TM_KEY_BLOCK];
    for (int64_t i = 0; i < count; i++)
        rows[i] =
            attention->key_rows ? key_rows_of(plan, task)[gathering->keys[i]] : gathering->keys[i];
    block block = {.gathered = gathering->keys,
                   .keys = cache_rows(task, &attention->k, 0, rows),
                   .values = cache_rows(task, &attention->v, 0, rows)};
    for (int64_t i = 0; i < mask_count(plan, task); i++) block.visible[i].end = count;
    const struct task *band = &gathering->band;
    prepare_block(plan, &block, mask_count(plan, band) == 1 ? count : 0, count, scratch);
    for (int64_t row = 0; row < task->rows; row += plan->lanes)
        attend_panel(plan, task, row, &block, scratch, softmax_of(plan, softmaxes, row));
}

// Declines, unless enough keys are hidden from every row, as a sparse attention's are.
static bool gather(const plan *plan, const task *task, int64_t first_key, int64_t end,
                   gathering *gathering, const scratch *scratch, char *softmaxes) {
    const struct task *band = &gathering->band;
    uint16_t seen[TM_KEY_BLOCK] = {0};
    for (int64_t i = 0; i < mask_count(plan, band); i++) {
        const tm_half *mask = mask_at(plan, band, i) + first_key;
        for (int64_t key = 0; key < end; key++)
            seen[key] |= (uint16_t)(tm_load_u16(mask + key) ^ TM_HALF_MINUS_INFINITY);
    }
    int32_t keys[TM_KEY_BLOCK];
    int64_t count = 0;
    for (int64_t key = 0; key < end; key++) {
        keys[count] = (int32_t)(first_key + key);
        count += seen[key] != 0;
    }
    if ((mask_count(plan, band) > 1 && 8 * count > 7 * TM_KEY_BLOCK) || count == end ||
        first_key + end > INT32_MAX)
        return false;
    if (gathering->count + count > TM_KEY_BLOCK)
        attend_gathered(plan, task, gathering, scratch, softmaxes);
    memcpy(gathering->keys + gathering->count, keys, (size_t)count * sizeof *keys);
    gathering->count += count;
    return true;
}

static sight read_masks(const plan *plan, const task *task, int64_t first_key,
                        tm_visible *visible) {
    const int64_t count = tm_min(TM_KEY_BLOCK, plan->attention.keys - first_key);
    sight sight = {.by_all = count};
    for (int64_t i = 0; i < mask_count(plan, task); i++) {
        visible[i] = plan->attention.mask.data
                         ? plan->kernel->read_mask(mask_at(plan, task, i) + first_key, count)
                         : (tm_visible){count, count};
        sight.end = tm_max(sight.end, visible[i].end);
        sight.by_all = tm_min(sight.by_all, visible[i].zeros);
        sight.by_one = tm_max(sight.by_one, visible[i].zeros);
    }
    return sight;
}

static void attend_block(const plan *plan, const task *task, int64_t first_key,
                         gathering *gathering, const scratch *scratch, char *softmaxes) {
    const tm_attention *attention = &plan->attention;
    const struct task *band = &gathering->band;
    block block;
    sight sight = read_masks(plan, band, first_key, block.visible);
    if (sight.by_one < sight.end &&
        gather(plan, task, first_key, sight.end, gathering, scratch, softmaxes))
        return;
    if (task->rows < band->rows) sight = read_masks(plan, task, first_key, block.visible);
    const int64_t end = sight.end, seen_by_all = sight.by_all;
    if (end == 0) return;
    block.first_key = first_key;
    block.gathered = NULL;
    block.keys = find_rows(plan, task, &attention->k, first_key, end);
    block.values = find_rows(plan, task, &attention->v, first_key, end);
    const int64_t later = end < TM_KEY_BLOCK ? 0 : tm_min(end, attention->keys - first_key - end);
    tm_upcoming_rows next_keys = rows_after(&block.keys, attention->key_length, later);
    tm_upcoming_rows next_values = rows_after(&block.values, attention->value_length,
                                              attention->values_start_keys ? 0 : later);
    prepare_block(plan, &block, seen_by_all, end, scratch);
    for (int64_t row = 0; row < task->rows; row += plan->lanes) {
        const int64_t panels_left = tm_ceil_div(task->rows - row, plan->lanes);
        block.keys.upcoming = take_share(&next_keys, panels_left);
        block.values.upcoming = take_share(&next_values, panels_left);
        attend_panel(plan, task, row, &block, scratch, softmax_of(plan, softmaxes, row));
    }
}

// Turns each part's `highest` into the weight of its outputs. A row that sees nothing gives zeros.
static void weigh_parts(const plan *plan, tm_softmax *first, int64_t lane, const float *sink) {
    float highest = sink ? *sink : -INFINITY;
    for (int64_t part = 0; part < plan->parts; part++)
        highest = fmaxf(highest, tm_softmax_at(first, part * plan->task_bytes)->highest[lane]);
    float sum = sink ? expf(*sink - highest) : 0;
    for (int64_t part = 0; part < plan->parts; part++) {
        tm_softmax *own = tm_softmax_at(first, part * plan->task_bytes);
        own->highest[lane] = expf(own->highest[lane] - highest);
        sum += own->sum[lane] * own->highest[lane];
    }
    for (int64_t part = 0; part < plan->parts; part++) {
        float *weight = &tm_softmax_at(first, part * plan->task_bytes)->highest[lane];
        *weight = sum != 0 ? *weight / sum : 0;
    }
}

// Joins the softmaxes of a panel's parts, which lie a task's bytes apart.
static void finish_panel(const plan *plan, const task *task, int64_t first_row, char *softmaxes) {
    const tm_attention *attention = &plan->attention;
    tm_softmax *first = softmax_of(plan, softmaxes, first_row);
    const int64_t count = tm_min(plan->lanes, task->rows - first_row);
    float *rows[TM_WIDEST_PANEL];
    for (int64_t lane = 0; lane < plan->lanes; lane++) {
        const int64_t row = first_row + tm_min(lane, count - 1);
        weigh_parts(plan, first, lane,
                    attention->sinks ? attention->sinks + head_of(plan, task, row) : NULL);
        rows[lane] = floats_of(plan, &attention->out, task, row);
    }
    plan->panel->join(first, plan->parts, plan->task_bytes, attention->value_length, rows, count);
}

void tm_attention_run(const void *state, const tm_worker *worker) {
    const plan *plan = state;
    const tm_attention *attention = &plan->attention;
    scratch scratch = {worker->scratch, .scores = (float *)(worker->scratch + plan->task_bytes)};
    scratch.keys = scratch.scores + TM_KEY_BLOCK * plan->lanes;
    scratch.values = scratch.keys + TM_KEY_BLOCK * (attention->key_length + TM_ROW_PADDING);
    scratch.queries = scratch.values + TM_KEY_BLOCK * (attention->value_length + TM_ROW_PADDING);
    tm_task_cursor cursor = tm_worker_tasks(worker, plan->workers, plan->tasks * plan->parts);
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        const task task = task_at(plan, index / plan->parts);
        const int64_t first = index % plan->parts * plan->part_keys;
        char *softmaxes =
            plan->parts > 1 ? plan->partials + index * plan->task_bytes : scratch.softmaxes;
        start_task(plan, &task, &scratch, softmaxes);
        gathering gathering;
        gathering.band = band_of(plan, &task);
        gathering.count = 0;
        for (int64_t key = first; key < tm_min(first + plan->part_keys, attention->keys);
             key += TM_KEY_BLOCK)
            attend_block(plan, &task, key, &gathering, &scratch, softmaxes);
        attend_gathered(plan, &task, &gathering, &scratch, softmaxes);
        for (int64_t row = 0; row < task.rows && plan->parts == 1; row += plan->lanes)
            finish_panel(plan, &task, row, softmaxes);
    }
}

void tm_attention_join(const void *state, const tm_worker *worker) {
    const plan *plan = state;
    const int64_t panels = plan->task_rows / plan->lanes;
    tm_task_cursor cursor = tm_worker_tasks(worker, plan->workers, plan->tasks * panels);
    for (int64_t index; tm_tasks_take(&cursor, &index);) {
        const task task = task_at(plan, index / panels);
        const int64_t row = index % panels * plan->lanes;
        if (row < task.rows)
            finish_panel(plan, &task, row,
                         plan->partials + index / panels * plan->parts * plan->task_bytes);
    }
}
