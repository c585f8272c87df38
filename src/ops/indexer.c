// The heads of one token are the lanes of attention's wide panel.
#include "ops/indexer.h"

#include <math.h>

#include "kernels/attention.h"

// A task decodes its keys once for all its tokens, and packs each query once for all its keys.
enum { TASK_KEYS = 256, TASK_TOKENS = 16 };

typedef struct scratch {
    float *scores, *queries, *keys;
} scratch;

static void *row_at(const tm_head_rows *rows, int64_t sequence, int64_t row) {
    return (char *)rows->data + sequence * rows->sequence + row * rows->row;
}

static void add_heads(const tm_indexer *indexer, int64_t sequence, int64_t token, int64_t count,
                      const scratch *scratch, float *sums) {
    const tm_panel_kernel *panel = indexer->kernel->wide;
    const tm_cache_rows keys = {TUNEMUL_F32, (const uint8_t *)scratch->keys,
                                .stride =
                                    (indexer->length + TM_ROW_PADDING) * (int64_t)sizeof(float)};
    const char *queries = row_at(&indexer->q, sequence, token);
    const float *all_weights = row_at(&indexer->weights, sequence, token);
    for (int64_t first = 0; first < indexer->heads; first += panel->lanes) {
        const float *rows[TM_WIDEST_PANEL];
        float weights[TM_WIDEST_PANEL];
        for (int64_t lane = 0, head = first; lane < panel->lanes; lane++, head++) {
            rows[lane] =
                (const float *)(queries + tm_min(head, indexer->heads - 1) * indexer->q.head);
            weights[lane] = head < indexer->heads ? all_weights[head] : 0;
        }
        panel->pack(rows, indexer->length, 1, scratch->queries);
        panel->score(scratch->queries, &keys, indexer->length, count, scratch->scores);
        indexer->kernel->add_positive_lanes(scratch->scores, weights, count, sums);
    }
}

static void run_task(const tm_indexer *indexer, int64_t sequence, int64_t token, int64_t first_key,
                     const scratch *scratch) {
    const int64_t count = tm_min(TASK_KEYS, indexer->keys - first_key);
    bool is_decoded = false;
    for (const int64_t end = tm_min(token + TASK_TOKENS, indexer->tokens); token < end; token++) {
        const tm_half *mask = (const tm_half *)row_at(&indexer->mask, sequence, token) + first_key;
        float *out = (float *)row_at(&indexer->out, sequence, token) + first_key;
        const tm_visible visible = indexer->kernel->read_mask(mask, count);
        if (visible.end > 0 && !is_decoded) {
            const tm_cache_rows rows = {indexer->k.type, row_at(&indexer->k, sequence, first_key),
                                        .stride = indexer->k.row};
            indexer->kernel->decode(&rows, indexer->length, count, scratch->keys);
            is_decoded = true;
        }
        memset(out, 0, (size_t)visible.end * sizeof *out);
        if (visible.end > 0) add_heads(indexer, sequence, token, visible.end, scratch, out);
        // A hidden key stays hidden, whatever a stale row of the cache gave.
        for (int64_t key = visible.zeros; key < count; key++)
            out[key] = tm_load_u16(mask + key) == TM_HALF_MINUS_INFINITY
                           ? -INFINITY
                           : out[key] + tm_half_value(mask + key);
    }
}

static void run(const void *state, const tm_worker *worker) {
    const tm_indexer *indexer = state;
    const int64_t blocks = tm_ceil_div(indexer->keys, TASK_KEYS);
    const int64_t runs = tm_ceil_div(indexer->tokens, TASK_TOKENS);
    scratch scratch = {.scores = (float *)worker->scratch};
    scratch.queries = scratch.scores + TASK_KEYS * TM_WIDEST_PANEL;
    scratch.keys = scratch.queries + indexer->length * TM_WIDEST_PANEL;
    tm_task_cursor cursor =
        tm_worker_tasks(worker, indexer->workers, indexer->sequences * runs * blocks);
    for (int64_t task; tm_tasks_take(&cursor, &task);)
        run_task(indexer, task / blocks / runs, task / blocks % runs * TASK_TOKENS,
                 task % blocks * TASK_KEYS, &scratch);
}

bool tm_indexer_supported(const tm_indexer *indexer, tm_isa isa) {
    const tm_attention like = {.heads = 1,
                               .kv_heads = 1,
                               .key_length = indexer->length,
                               .value_length = indexer->length,
                               .k = indexer->k,
                               .v = indexer->k};
    return tm_attention_supported(&like, isa);
}

tm_job tm_indexer_job(tm_indexer *indexer, tm_isa isa, int workers) {
    indexer->kernel = tm_attention_kernel_for(isa);
    indexer->workers = workers;
    const int64_t floats = (TASK_KEYS + indexer->length) * TM_WIDEST_PANEL +
                           TASK_KEYS * (indexer->length + TM_ROW_PADDING);
    return (tm_job){"indexer",       run,     indexer,
                    sizeof *indexer, workers, .scratch_bytes = floats * (int64_t)sizeof(float)};
}

// Orders as the float does.
static uint32_t rank_of(const char *scores, int64_t key) {
    const uint32_t bits = tm_load_u32(scores + key * (int64_t)sizeof(float));
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

// A radix selection finds the lowest rank that is taken, some of its bits at a time.
void tm_choose_best_keys(const void *parameters, char *const *rows) {
    enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
    const tm_best_keys *sizes = parameters;
    uint64_t lowest = 0;
    int64_t ties = sizes->wanted; // to take among the keys whose rank starts so
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        int32_t counts[DIGITS] = {0};
        for (int64_t key = 0; key < sizes->keys; key++) {
            const uint64_t start = rank_of(rows[1], key) >> shift;
            if (start >> DIGIT_BITS == lowest) counts[start % DIGITS]++;
        }
        uint32_t digit = DIGITS - 1;
        for (; counts[digit] < ties; digit--) ties -= counts[digit];
        lowest = lowest << DIGIT_BITS | digit;
    }
    int32_t *chosen = (int32_t *)rows[0];
    for (int64_t key = 0, count = 0; count < sizes->wanted; key++) {
        const uint32_t rank = rank_of(rows[1], key);
        chosen[count] = (int32_t)key;
        count += rank > lowest || (rank == lowest && ties-- > 0);
    }
}
