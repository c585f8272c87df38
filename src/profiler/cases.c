#include "profiler/cases.h"

#include "base/memory.h"
#include "base/size.h"
#include "tuner/workload.h"

enum { EXPERT_N = 1024, EXPERT_K = 2048, CPU_QUERIES = 128, TINY_ROW = 64 };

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
    const tm_wishes *wishes;
    size_t device;
    bool is_ggml, is_cpu, is_gpu;
    bool is_remote; // so its threads are not ours to choose, or to know
} listing;

static void list(const listing *listing, tm_work work, tm_priority priority) {
    if (work.threads == 0 && !listing->is_remote)
        work.threads = tm_machine_threads(listing->wishes->machine);
    add(listing->cases, (tm_case){.work = work, .priority = priority, .device = listing->device});
}

static tm_work product_work(tunemul_shape shape, int64_t batch, int threads) {
    const tm_type *type = tm_type_find(shape.type);
    const int64_t k = tm_min(shape.k, TM_LONGEST_SIDE);
    const int64_t most = type ? TM_MOST_WORK_BYTES / tm_row_bytes(type, k) / 64 * 64 : shape.n;
    return (tm_work){.kind = TM_WORK_PRODUCT,
                     .type = shape.type,
                     .batch = batch,
                     .n = tm_min(tm_min(shape.n, most), TM_LONGEST_SIDE),
                     .k = k,
                     .whole = shape,
                     .threads = threads};
}

static void list_products(const listing *listing, const tm_wanted_type *wanted) {
    // ggml has kernels of its own for experts, whereas we give each the product of its rows.
    const bool routes = listing->is_ggml && (listing->is_cpu || listing->is_gpu);
    const tm_work experts = {.kind = TM_WORK_EXPERTS,
                             .type = wanted->shape.type,
                             .batch = TM_EXPERT_BATCH,
                             .n = EXPERT_N,
                             .k = EXPERT_K};
    const tm_priority priority = wanted->optional ? TM_OPTIONAL : TM_ESSENTIAL;
    list(listing, product_work(wanted->shape, 1, 0), priority);
    if (routes ? listing->wishes->experts : listing->is_ggml || listing->is_cpu)
        list(listing, routes ? experts : product_work(wanted->shape, TM_EXPERT_BATCH, 0),
             wanted->optional ? TM_OPTIONAL : TM_USEFUL);
    list(listing, product_work(wanted->shape, TM_PROMPT_BATCH, 0), priority);
}

static void list_thread_counts(const listing *listing) {
    const tm_machine *machine = listing->wishes->machine;
    const tm_wanted_type *wanted = tm_find_wish(listing->wishes, TUNEMUL_Q4_K);
    if (!wanted && listing->wishes->type_count > 0) wanted = &listing->wishes->types[0];
    for (int i = 1; wanted && i < machine->thread_count_total; i++) {
        list(listing, product_work(wanted->shape, 1, machine->thread_counts[i]), TM_USEFUL);
        list(listing, product_work(wanted->shape, TM_PROMPT_BATCH, machine->thread_counts[i]),
             TM_USEFUL);
    }
}

static bool same_heads(tm_heads a, tm_heads b) { return memcmp(&a, &b, sizeof a) == 0; }

static void list_heads(const listing *listing, tunemul_type type, tm_heads heads, bool with_prompt,
                       tm_priority priority) {
    if (!tm_find_wish(listing->wishes, type) || heads.count == 0 ||
        heads.length % tunemul_block_values(type) != 0)
        return;
    const int64_t token_bytes = 2 * heads.kv_count * tm_row_bytes(tm_type_find(type), heads.length);
    tm_work work = {.kind = TM_WORK_ATTENTION,
                    .type = type,
                    .batch = 1,
                    .n = tm_min(TM_USUAL_SIDE, TM_MOST_WORK_BYTES / token_bytes / 256 * 256),
                    .k = heads.length,
                    .heads = heads.count,
                    .kv_heads = heads.kv_count};
    list(listing, work, priority);
    work.batch = listing->is_cpu ? CPU_QUERIES : TM_PROMPT_BATCH;
    if (with_prompt) list(listing, work, priority);
}

// The usual heads, with others that tell the cost of a key from that of its bytes and its
// arithmetic. Then the model's own, since the distance between two tokens' keys matters too.
static void list_attention(const listing *listing, tunemul_type type, tm_priority priority) {
    static const tm_heads usual[] = {{32, 8, 128}, {32, 8, 64}, {32, 32, 128}};
    const tm_heads own = listing->wishes->heads;
    const bool is_f16 = type == TUNEMUL_F16;
    const tm_priority own_priority = is_f16 && listing->is_cpu ? TM_ESSENTIAL : priority;
    if (!is_f16 && own.count > 0) priority = TM_OPTIONAL;
    bool has_own = false;
    for (size_t i = 0; i < (is_f16 ? TM_COUNT(usual) : 1); i++) {
        const bool is_own = same_heads(usual[i], own);
        list_heads(listing, type, usual[i], is_own || usual[i].kv_count < usual[i].count,
                   is_own ? own_priority : priority);
        has_own |= is_own;
    }
    if (!has_own) list_heads(listing, type, own, true, own_priority);
}

void tm_add_device_cases(tm_cases *cases, const tm_wishes *wishes, const tm_node *node,
                         size_t device) {
    const char *kind = node->devices[device].kind;
    const bool is_cpu = strcmp(kind, TM_KIND_CPU) == 0;
    const listing listing = {cases,
                             wishes,
                             device,
                             strcmp(node->devices[device].source, TM_SOURCE_GGML) == 0,
                             is_cpu,
                             !is_cpu && strcmp(kind, TM_KIND_ACCELERATOR) != 0,
                             node->rpc[0] != '\0'};
    const bool runs_layers = is_cpu || (listing.is_ggml && listing.is_gpu);
    for (const tm_wanted_type *wanted = wishes->types; wanted < wishes->types + wishes->type_count;
         wanted++) {
        // A server cannot be asked what it supports, and ends if it is given anything else.
        const bool is_risky = listing.is_remote && !is_cpu && wanted->shape.type == TUNEMUL_BF16;
        if (!wanted->optional || (runs_layers && !is_risky)) list_products(&listing, wanted);
    }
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
    list_attention(&listing, TUNEMUL_F16, TM_USEFUL);
    list_attention(&listing, TUNEMUL_Q8_0, TM_USEFUL);
    list_attention(&listing, TUNEMUL_Q4_0, TM_OPTIONAL);
}

void tm_assign_engine(tm_cases *cases, size_t first, tm_probe_engine *engine, const char *reason) {
    for (size_t i = first; i < cases->count; i++) {
        cases->items[i].engine = engine;
        if (!engine) tm_rate_miss(&cases->items[i].rate, reason);
    }
}
