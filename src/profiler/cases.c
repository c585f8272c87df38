#include "profiler/cases.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "kernels/fast_types.h"
#include "tune/timings.h"
#include "tune/workload.h"

enum { EXPERT_N = 1024, EXPERT_K = 2048, CPU_QUERIES = 128, TINY_ROW = 64 };
enum { LONGEST_SIDE = 16384, LONGEST_HEAD = 1024 }; // a longer side is cut
enum { SHORTEST_SIDE = 32, MOST_MODEL_MATRICES = 16 };

// ---- One piece of work ----

static int64_t matrices_of(const tm_work *work) {
    if (work->kind == TM_WORK_ATTENTION) return 2 * work->kv_heads;
    if (tm_is_recurrence(work)) return work->heads;
    return work->kind == TM_WORK_EXPERTS ? TM_EXPERTS : 1;
}

int64_t tm_work_bytes(const tm_work *work) {
    return tm_mul(matrices_of(work) * work->n, tm_row_bytes(tm_type_find(work->type), work->k));
}

double tm_work_rate(const tm_work *work, double seconds) {
    enum { ELEMENTWISE_PASSES = 2 + 2 + 3 + 3 }; // over its rows, reading or writing
    const double nanoseconds = 1e9 * seconds / (double)work->repeats;
    const double multiplies = (double)work->batch * (double)work->n * (double)work->k;
    switch (work->kind) {
    case TM_WORK_MATMUL: return 2 * multiplies / nanoseconds;
    case TM_WORK_EXPERTS: return 2 * TM_EXPERTS * multiplies / nanoseconds;
    case TM_WORK_DELTA_NET:
    case TM_WORK_SCAN:
    case TM_WORK_ATTENTION: return 4 * (double)work->heads * multiplies / nanoseconds;
    case TM_WORK_ELEMENTWISE:
        return (double)(ELEMENTWISE_PASSES * work->batch * work->k) * sizeof(float) / nanoseconds;
    case TM_WORK_UPLOAD:
    case TM_WORK_READ: return (double)tm_work_bytes(work) / nanoseconds;
    default: return nanoseconds / 1000;
    }
}

// The first two tokens cover all the experts in order.
void tm_fill_routes(int32_t routes[TM_ROUTES]) {
    enum { SLOTS = TM_EXPERTS / 2 };
    tm_random random = {1};
    for (int32_t i = 0; i < TM_ROUTES; i++)
        routes[i] = i < TM_EXPERTS ? i : 2 * (i % SLOTS) + (int32_t)tm_random_below(&random, 2);
}

// ---- What is wanted ----

// Measured on every device. Where a model can run, the others follow, the most used first.
static const tunemul_type usual_types[] = {TUNEMUL_Q4_K, TUNEMUL_Q6_K, TUNEMUL_Q8_0,
                                           TUNEMUL_F16,  TUNEMUL_F32,  TUNEMUL_Q4_0};
static const tunemul_type common_types[] = {TUNEMUL_Q5_K,   TUNEMUL_Q5_0, TUNEMUL_MXFP4,
                                            TUNEMUL_IQ4_XS, TUNEMUL_Q3_K, TUNEMUL_BF16};

// The heaviest of that type. NULL if there is none.
static const tm_wanted_matrix *find_type(const tm_wanted *wanted, tunemul_type type) {
    for (size_t i = 0; i < wanted->matrix_count; i++)
        if (wanted->matrices[i].shape.type == type) return &wanted->matrices[i];
    return NULL;
}

static void want(tm_wanted *wanted, tm_wanted_matrix matrix) {
    for (tm_wanted_matrix *known = wanted->matrices;
         known < wanted->matrices + wanted->matrix_count; known++) {
        if (!tm_same_shape(known->shape, matrix.shape) ||
            !known->expert_rows != !matrix.expert_rows)
            continue;
        known->token_bytes += matrix.token_bytes;
        known->is_output &= matrix.is_output;
        return;
    }
    if (wanted->matrix_count < TM_MOST_MATRICES) wanted->matrices[wanted->matrix_count++] = matrix;
}

static void want_weights(tm_wanted *wanted, const tm_part *part, bool is_output) {
    for (const tm_weight *weight = part->weights; weight < part->weights + part->weight_count;
         weight++) {
        const tm_tensor *tensor = weight->tensor;
        if (weight->used == 0) continue;
        const double share = (double)weight->used / (double)tensor->sides[2];
        const int64_t rows = tm_clamp(llround(TM_PROMPT_BATCH * share), 4, TM_ROUTES / TM_EXPERTS);
        want(wanted, (tm_wanted_matrix){{tensor->type, tm_matmul_rows(weight), tensor->sides[0]},
                                        .expert_rows = tm_is_expert_weight(weight) ? rows : 0,
                                        .is_down = tm_matches("ffn_down*", tm_tensor_role(tensor)),
                                        .is_output = is_output,
                                        .token_bytes = share * (double)tensor->bytes});
    }
}

static int by_falling_weight(const void *a, const void *b) {
    const double first = ((const tm_wanted_matrix *)a)->token_bytes;
    const double second = ((const tm_wanted_matrix *)b)->token_bytes;
    return (first < second) - (first > second);
}

// Every type keeps its heaviest matrix. A tiny one says little of its type, and gets the usual
// size.
static void keep_heaviest(tm_wanted *wanted) {
    qsort(wanted->matrices, wanted->matrix_count, sizeof *wanted->matrices, by_falling_weight);
    const size_t count = wanted->matrix_count;
    wanted->matrix_count = 0;
    for (size_t i = 0; i < count; i++) {
        tm_wanted_matrix matrix = wanted->matrices[i];
        const bool is_first = !find_type(wanted, matrix.shape.type);
        const bool is_tiny = tm_min(matrix.shape.n, matrix.shape.k) < SHORTEST_SIDE;
        if (is_tiny) matrix.shape.n = matrix.shape.k = TM_USUAL_SIDE;
        matrix.priority = is_first ? TM_ESSENTIAL : TM_USEFUL;
        if (is_first || (!is_tiny && i < MOST_MODEL_MATRICES))
            wanted->matrices[wanted->matrix_count++] = matrix;
    }
}

// `experts` is any matrix of them, or NULL if none is wanted.
static void want_type(tm_wanted *wanted, tunemul_type type, tm_priority priority,
                      const tm_wanted_matrix *experts) {
    if (find_type(wanted, type)) return;
    want(wanted, (tm_wanted_matrix){{type, TM_USUAL_SIDE, TM_USUAL_SIDE}, .priority = priority});
    if (experts)
        want(wanted, (tm_wanted_matrix){{type, EXPERT_N, EXPERT_K},
                                        priority == TM_OPTIONAL ? priority : TM_USEFUL,
                                        .expert_rows = experts->expert_rows});
}

static bool same_heads(const tm_work *a, const tm_work *b) {
    return a->heads == b->heads && a->kv_heads == b->kv_heads && a->k == b->k;
}

// All zero unless they are of a form that can be timed.
static tm_work heads_of(const tm_layer *layer) {
    const int64_t length = (layer->key_length + layer->value_length) / 2;
    const bool is_usable = layer->heads > 0 && layer->heads % layer->kv_heads == 0 && length > 0 &&
                           length <= LONGEST_HEAD && layer->heads * length <= LONGEST_SIDE;
    return is_usable ? (tm_work){.heads = layer->heads, .kv_heads = layer->kv_heads, .k = length}
                     : (tm_work){0};
}

static void want_recurrence(tm_wanted *wanted, tm_recurrent layer) {
    enum { STEP = 16 };
    const bool is_scan = layer.kind == TM_SCAN;
    const tm_work work = {is_scan ? TM_WORK_SCAN : TM_WORK_DELTA_NET,
                          TUNEMUL_F32,
                          .n = layer.rows,
                          .k = layer.length,
                          .heads = layer.heads,
                          .kv_heads = layer.groups};
    if (layer.heads == 0) return;
    const bool is_usable = layer.kind != TM_OTHER_RECURRENCE && layer.heads % layer.groups == 0 &&
                           layer.length > 0 && layer.length % STEP == 0 && layer.rows > 0 &&
                           layer.rows % STEP == 0 && (is_scan || layer.rows == layer.length) &&
                           layer.length <= 256 && tm_work_channels(&work) <= 2 * LONGEST_SIDE;
    const tm_work usual = {work.kind, TUNEMUL_F32, .n = 128, .k = 128, .heads = 32, .kv_heads = 16};
    wanted->recurrences[is_scan] = is_usable ? work : usual;
}

static void want_layer(tm_wanted *wanted, const tm_part *part, const tm_layer *layer) {
    const tm_layer expanded = tm_expanded_layer(part, layer);
    const tm_work heads = heads_of(layer);
    for (tm_work *known = wanted->heads; known < wanted->heads + TM_MOST_HEAD_SHAPES; known++) {
        if (known->heads == 0) *known = heads;
        if (same_heads(known, &heads)) break;
    }
    if (expanded.key_length != layer->key_length) wanted->expanded_heads = heads_of(&expanded);
    want_recurrence(wanted, layer->recurrent);
    want_weights(wanted, part, false);
}

static void find_longest_side(tm_wanted *wanted) {
    int64_t longest =
        tm_max(TM_USUAL_SIDE, wanted->expanded_heads.heads * wanted->expanded_heads.k);
    for (size_t i = 0; i < wanted->matrix_count; i++)
        longest =
            tm_max(longest, tm_min(tm_max(wanted->matrices[i].shape.n, wanted->matrices[i].shape.k),
                                   LONGEST_SIDE));
    for (size_t i = 0; i < TM_MOST_HEAD_SHAPES; i++)
        longest = tm_max(longest, wanted->heads[i].heads * wanted->heads[i].k);
    // A recurrence's result holds its state too.
    for (const tm_work *work = wanted->recurrences; work < wanted->recurrences + 2; work++)
        longest = tm_max(longest, tm_work_channels(work) / 16 * 17 +
                                      work->heads * work->n * work->k / TM_PROMPT_BATCH);
    wanted->longest_side = tm_round_up(longest, 64);
}

void tm_find_wanted(const tm_machine *machine, const tunemul_type *types, size_t count,
                    const tm_model *model, const tm_parts *parts, tm_wanted *wanted) {
    *wanted = (tm_wanted){.machine = machine};
    for (int64_t i = 0; model && i < parts->layer_count; i++) {
        const tm_layer layer = tm_model_layer(model, parts, i);
        if (layer.passes > 0) want_layer(wanted, &parts->layers[i], &layer);
    }
    if (model) want_weights(wanted, &parts->output, true);
    keep_heaviest(wanted);

    const tm_wanted_matrix *experts =
        types ? NULL : &(tm_wanted_matrix){.expert_rows = TM_EXPERT_BATCH};
    for (size_t i = 0; i < wanted->matrix_count; i++)
        if (wanted->matrices[i].expert_rows) experts = &wanted->matrices[i];
    for (size_t i = 0; i < (types ? count : TM_COUNT(usual_types)); i++)
        want_type(wanted, types ? types[i] : usual_types[i], TM_ESSENTIAL, experts);
    if (wanted->heads->heads > 0) want_type(wanted, TUNEMUL_F16, TM_ESSENTIAL, experts); // a cache
    for (size_t i = 0; !types && i < TM_COUNT(common_types); i++)
        want_type(wanted, common_types[i], TM_OPTIONAL, experts);
    for (const tm_type *const *type = tm_types; !types && *type; type++)
        if (tm_has_fast_kernels((*type)->id)) want_type(wanted, (*type)->id, TM_OPTIONAL, experts);
    if (!types && wanted->recurrences[false].heads == 0)
        want_recurrence(wanted, (tm_recurrent){TM_DELTA_NET, 32, 16, .rows = 128, .length = 128});
    if (!types && wanted->recurrences[true].heads == 0)
        want_recurrence(wanted, (tm_recurrent){TM_SCAN, 64, 8, .rows = 64, .length = 128});
    find_longest_side(wanted);
}

// ---- Cases ----

static void add(tm_cases *cases, tm_case item) {
    tm_case *items = tm_grow(cases->items, cases->count, sizeof *items);
    cases->is_incomplete |= !items;
    if (!items) return;
    cases->items = items;
    items[cases->count++] = item;
}

static tm_work bytes_work(tm_work_kind kind, int64_t bytes, int threads) {
    return (tm_work){.kind = kind,
                     .type = TUNEMUL_F32,
                     .batch = 1,
                     .n = bytes / (int64_t)sizeof(float) / TM_USUAL_SIDE,
                     .k = TM_USUAL_SIDE,
                     .threads = threads};
}

void tm_add_read_cases(tm_cases *cases, const tm_machine *machine) {
    const int64_t bytes = tm_rotation_bytes(machine->topology.cache_bytes);
    for (int threads = 1; threads <= TM_MAX_THREADS; threads++) {
        bool wanted = false;
        for (int i = 0; i < machine->thread_count_total; i++)
            wanted |= threads == machine->thread_counts[i] ||
                      (threads < machine->thread_counts[i] && (threads & (threads - 1)) == 0);
        if (wanted) add(cases, (tm_case){.work = bytes_work(TM_WORK_READ, bytes, threads)});
    }
}

void tm_add_lookup_case(tm_cases *cases, const tm_machine *machine, const tm_tensor *table) {
    add(cases, (tm_case){.work = {.kind = TM_WORK_LOOKUP,
                                  .type = table->type,
                                  .batch = 1,
                                  .n = 1,
                                  .k = table->sides[0],
                                  .threads = tm_machine_threads(machine)}});
}

// One device's cases.
typedef struct listing {
    tm_cases *cases;
    const tm_wanted *wanted;
    size_t device;
    bool is_ggml, is_cpu, is_gpu;
    bool is_remote; // so its threads are not ours to choose, or to know
} listing;

static void list(const listing *listing, tm_work work, tm_priority priority) {
    if (work.threads == 0 && !listing->is_remote)
        work.threads = tm_machine_threads(listing->wanted->machine);
    add(listing->cases, (tm_case){.work = work, .priority = priority, .device = listing->device});
}

static tm_work matmul_work(tunemul_shape shape, int64_t batch, int threads) {
    const tm_type *type = tm_type_find(shape.type);
    const int64_t k = tm_min(shape.k, LONGEST_SIDE);
    const int64_t most = type ? TM_MOST_WORK_BYTES / tm_row_bytes(type, k) / 64 * 64 : shape.n;
    return (tm_work){.kind = TM_WORK_MATMUL,
                     .type = shape.type,
                     .batch = batch,
                     .n = tm_min(tm_min(shape.n, most), LONGEST_SIDE),
                     .k = k,
                     .whole = shape,
                     .threads = threads};
}

static void list_experts(const listing *listing, const tm_wanted_matrix *matrix) {
    tm_work work = matmul_work(matrix->shape, 1, 0);
    work.kind = TM_WORK_EXPERTS;
    work.is_down = matrix->is_down;
    while (tm_type_find(work.type) && tm_work_bytes(&work) > TM_MOST_WORK_BYTES && work.n > 128)
        work.n = work.n / 128 * 64;
    // Only a model's own are worth a case at batch 1, where they run much as dense matrices do.
    if (matrix->token_bytes > 0) list(listing, work, matrix->priority);
    work.batch = matrix->expert_rows;
    list(listing, work, matrix->priority);
}

static void list_matrix(const listing *listing, const tm_wanted_matrix *matrix, bool runs_layers) {
    const bool is_first = find_type(listing->wanted, matrix->shape.type) == matrix;
    if (matrix->expert_rows && runs_layers) list_experts(listing, matrix);
    // A type's first matrix also stands for those of other models.
    if (!is_first && (matrix->expert_rows || !runs_layers)) return;
    list(listing, matmul_work(matrix->shape, 1, 0), matrix->priority);
    const bool has_small_batch = listing->is_ggml ? !runs_layers : listing->is_cpu;
    if (is_first && has_small_batch && matrix->priority != TM_OPTIONAL)
        list(listing, matmul_work(matrix->shape, TM_EXPERT_BATCH, 0), TM_USEFUL);
    if (is_first || !matrix->is_output)
        list(listing, matmul_work(matrix->shape, TM_PROMPT_BATCH, 0), matrix->priority);
}

static void list_thread_counts(const listing *listing) {
    const tm_machine *machine = listing->wanted->machine;
    const tm_wanted_matrix *matrix = find_type(listing->wanted, TUNEMUL_Q4_K);
    if (!matrix && listing->wanted->matrix_count > 0) matrix = listing->wanted->matrices;
    for (int i = 1; matrix && i < machine->thread_count_total; i++) {
        list(listing, matmul_work(matrix->shape, 1, machine->thread_counts[i]), TM_USEFUL);
        list(listing, matmul_work(matrix->shape, TM_PROMPT_BATCH, machine->thread_counts[i]),
             TM_USEFUL);
    }
}

static void list_heads(const listing *listing, tunemul_type type, tm_work work, bool with_prompt,
                       tm_priority priority) {
    if (!find_type(listing->wanted, type) || work.heads == 0 ||
        work.k % tunemul_block_values(type) != 0)
        return;
    const int64_t token_bytes = 2 * work.kv_heads * tm_row_bytes(tm_type_find(type), work.k);
    work.kind = TM_WORK_ATTENTION;
    work.type = type;
    work.batch = 1;
    work.n = tm_min(TM_USUAL_SIDE, TM_MOST_WORK_BYTES / token_bytes / 256 * 256);
    list(listing, work, priority);
    work.batch = listing->is_cpu ? CPU_QUERIES : TM_PROMPT_BATCH;
    if (with_prompt) list(listing, work, priority);
}

// The usual heads, with others that tell the cost of a key from that of its bytes and its
// arithmetic. Then the model's own, since the distance between two tokens' keys matters too.
static void list_attention(const listing *listing, tunemul_type type, tm_priority priority) {
    static const tm_work usual[] = {{.heads = 32, .kv_heads = 8, .k = 128},
                                    {.heads = 32, .kv_heads = 8, .k = 64},
                                    {.heads = 32, .kv_heads = 32, .k = 128}};
    const tm_work *own = listing->wanted->heads;
    const bool is_f16 = type == TUNEMUL_F16;
    const tm_priority own_priority = is_f16 && listing->is_cpu ? TM_ESSENTIAL : priority;
    bool is_listed[TM_MOST_HEAD_SHAPES] = {false};
    if (!is_f16 && own->heads > 0) priority = TM_OPTIONAL;
    for (size_t i = 0; i < (is_f16 ? TM_COUNT(usual) : 1); i++) {
        bool is_own = false;
        for (size_t j = 0; j < TM_MOST_HEAD_SHAPES; j++)
            if (same_heads(&usual[i], &own[j])) is_own = is_listed[j] = true;
        list_heads(listing, type, usual[i], is_own || usual[i].kv_heads < usual[i].heads,
                   is_own ? own_priority : priority);
    }
    for (size_t j = 0; j < TM_MOST_HEAD_SHAPES; j++)
        if (!is_listed[j]) list_heads(listing, type, own[j], true, own_priority);
    if (is_f16 && !listing->is_ggml)
        list_heads(listing, type, listing->wanted->expanded_heads, true, TM_USEFUL);
}

static void list_recurrences(const listing *listing) {
    for (size_t i = 0; i < TM_COUNT(listing->wanted->recurrences); i++) {
        tm_work work = listing->wanted->recurrences[i];
        for (work.batch = 1; work.heads > 0 && work.batch <= TM_PROMPT_BATCH;
             work.batch *= TM_PROMPT_BATCH)
            list(listing, work, TM_USEFUL);
    }
}

void tm_add_device_cases(tm_cases *cases, const tm_wanted *wanted, const tm_node *node,
                         size_t device) {
    const char *kind = node->devices[device].kind;
    const bool is_cpu = strcmp(kind, TM_KIND_CPU) == 0;
    const listing listing = {cases,
                             wanted,
                             device,
                             strcmp(node->devices[device].source, TM_SOURCE_GGML) == 0,
                             is_cpu,
                             !is_cpu && strcmp(kind, TM_KIND_ACCELERATOR) != 0,
                             node->rpc[0] != '\0'};
    const bool runs_layers = is_cpu || (listing.is_ggml && listing.is_gpu);
    // A server cannot be asked what it supports, and ends if it is given anything else.
    const bool is_wary = listing.is_remote && !is_cpu;
    for (const tm_wanted_matrix *matrix = wanted->matrices;
         matrix < wanted->matrices + wanted->matrix_count; matrix++)
        if (matrix->priority != TM_OPTIONAL ||
            (runs_layers && !(is_wary && matrix->shape.type == TUNEMUL_BF16)))
            list_matrix(&listing, matrix, runs_layers);
    if (is_cpu && !listing.is_remote) list_thread_counts(&listing);
    if (listing.is_gpu && !listing.is_remote)
        list(&listing, bytes_work(TM_WORK_UPLOAD, TM_MOST_WORK_BYTES / 2, 0), TM_USEFUL);
    if (!runs_layers) return;
    list(&listing, (tm_work){.kind = TM_WORK_NODE, .batch = 1, .k = TINY_ROW}, TM_USEFUL);
    if (listing.is_ggml) {
        list(&listing, (tm_work){.kind = TM_WORK_GRAPH, .batch = 1, .k = TINY_ROW}, TM_USEFUL);
        list(&listing,
             (tm_work){.kind = TM_WORK_ELEMENTWISE, .batch = TM_PROMPT_BATCH, .k = TM_USUAL_SIDE},
             TM_USEFUL);
    }
    if (!is_wary) list_recurrences(&listing);
    list_attention(&listing, TUNEMUL_F16, TM_USEFUL);
    list_attention(&listing, TUNEMUL_Q8_0, TM_USEFUL);
    list_attention(&listing, TUNEMUL_Q4_0, TM_OPTIONAL);
}

void tm_assign_engine(tm_cases *cases, size_t first, struct tm_probe_engine *engine,
                      const char *reason) {
    for (size_t i = first; i < cases->count; i++) {
        cases->items[i].engine = engine;
        if (!engine) tm_rate_miss(&cases->items[i].rate, reason);
    }
}
