#include "profiler/format/schema.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// Each table first defines OWNER as its struct.
#define MEMBER(member) (((OWNER *)NULL)->member)
#define ROW(member, how, ...)                                                                      \
    { .key = #member, .kind = (how), .offset = offsetof(OWNER, member), __VA_ARGS__ }
#define TEXT(member) ROW(member, TM_FIELD_TEXT, .bytes = sizeof MEMBER(member))
#define NAME(member) ROW(member, TM_FIELD_TEXT, .bytes = sizeof MEMBER(member), .required = true)
#define MISSING ROW(missing, TM_FIELD_MISSING, .bytes = sizeof MEMBER(missing))
#define FLAG(member) ROW(member, TM_FIELD_FLAG, .required = false)
#define COUNT(member) ROW(member, TM_FIELD_COUNT, .required = false)
#define SIDE(member) ROW(member, TM_FIELD_DETAIL, .required = true)
#define DETAIL(member) ROW(member, TM_FIELD_DETAIL, .required = false)
#define RATE(member) ROW(member, TM_FIELD_RATE, .required = false)
#define OBJECT(member, table) ROW(member, TM_FIELD_OBJECT, .fields = (table))
#define LIST(member, count, table) ITEMS(member, count, table, false)
#define RARE_LIST(member, count, table) ITEMS(member, count, table, true)
#define ITEMS(member, count, table, is_rare)                                                       \
    ROW(member, TM_FIELD_LIST, .bytes = sizeof *MEMBER(member),                                    \
        .count_offset = offsetof(OWNER, count), .fields = (table), .omits_empty = (is_rare))

// clang-format off
#define OWNER tm_core_kind
static const tm_field core_kind[] = {
    TEXT(name), COUNT(cores), COUNT(hardware_threads), COUNT(max_mhz), {0}};
#undef OWNER

#define OWNER tm_cache
static const tm_field cache[] = {NAME(name), COUNT(bytes), COUNT(count), {0}};
#undef OWNER

#define OWNER tm_numa_node
static const tm_field numa_node[] = {
    COUNT(index), COUNT(hardware_threads), COUNT(total_bytes), {0}};
#undef OWNER

#define OWNER tm_profile_cpu
static const tm_field cpu[] = {
    MISSING, TEXT(name), TEXT(description), TEXT(isa), COUNT(cores), COUNT(hardware_threads),
    LIST(core_kinds, core_kind_count, core_kind), LIST(caches, cache_count, cache),
    LIST(numa_nodes, numa_node_count, numa_node), {0}};
#undef OWNER

#define OWNER tm_read
static const tm_field reading[] = {SIDE(threads), RATE(gbps), {0}};
#undef OWNER

#define OWNER tm_profile_memory
static const tm_field memory[] = {
    MISSING, COUNT(total_bytes), COUNT(available_bytes), COUNT(swap_total_bytes),
    COUNT(swap_available_bytes), RATE(read_gbps), LIST(reads, read_count, reading), {0}};
#undef OWNER

#define OWNER tm_profile_disk
static const tm_field disk[] = {
    MISSING, TEXT(folder), FLAG(read_only), FLAG(memory_backed), COUNT(threads), COUNT(free_bytes),
    COUNT(written_bytes), RATE(sequential_read_gbps), RATE(sequential_write_gbps),
    RATE(random_read_gbps), RATE(random_write_gbps), {0}};
#undef OWNER

#define OWNER tm_profile_backend
static const tm_field backend[] = {NAME(name), FLAG(available), TEXT(reason), {0}};
#undef OWNER

#define OWNER tm_device_rate
static const tm_field device_rate[] = {
    NAME(operation), NAME(type), SIDE(batch), SIDE(n), SIDE(k), DETAIL(experts), DETAIL(heads),
    DETAIL(kv_heads), DETAIL(threads), TEXT(strategy), FLAG(repacked),
    DETAIL(repacked_row_bytes), RATE(gflops), {0}};
#undef OWNER

#define OWNER tm_profile_device
static const tm_field device[] = {
    NAME(name), TEXT(description), NAME(source), TEXT(backend), NAME(kind), COUNT(total_bytes),
    COUNT(free_bytes), RATE(read_gbps), RATE(upload_gbps), RATE(node_us), RATE(graph_us),
    RATE(elementwise_gbps), LIST(rates, rate_count, device_rate), {0}};
#undef OWNER

#define OWNER tm_profile_share
static const tm_field share[] = {
    NAME(type), COUNT(parameters), COUNT(bytes), COUNT(operations), {0}};
#undef OWNER

#define OWNER tm_profile_part
static const tm_field part[] = {LIST(types, type_count, share), {0}};
#undef OWNER

#define OWNER tm_profile_model
static const tm_field model[] = {
    MISSING, TEXT(name), TEXT(architecture), COUNT(parameters), COUNT(weight_bytes),
    RATE(embedding_lookup_us), OBJECT(input, part), LIST(layers, layer_count, part),
    OBJECT(output, part), {0}};
#undef OWNER

#define OWNER tm_link
static const tm_field node_link[] = {NAME(to), RATE(latency_us), RATE(gbps), {0}};
#undef OWNER

#define OWNER tm_compared_shape
static const tm_field compared[] = {NAME(type), SIDE(n), SIDE(k), FLAG(taken), {0}};
#undef OWNER

#define OWNER tm_node
static const tm_field node[] = {
    NAME(name), COUNT(rank), TEXT(system), TEXT(release), TEXT(ggml), TEXT(rpc), TEXT(failure),
    COUNT(threads), DETAIL(busy_percent), OBJECT(cpu, cpu), OBJECT(memory, memory),
    OBJECT(disk, disk), LIST(backends, backend_count, backend), LIST(devices, device_count, device),
    LIST(links, link_count, node_link), RARE_LIST(compared, compared_count, compared),
    OBJECT(model, model), {0}};
#undef OWNER

#define OWNER tunemul_profile
const tm_field tm_profile_fields[] = {LIST(nodes, node_count, node), {0}};
#undef OWNER
// clang-format on

char *tm_field_items(const tm_field *field, const void *object, size_t *count) {
    char *items;
    memcpy(&items, (const char *)object + field->offset, sizeof items);
    memcpy(count, (const char *)object + field->count_offset, sizeof *count);
    return items;
}

void *tm_field_add_item(const tm_field *field, void *object) {
    size_t count;
    char *items = tm_field_items(field, object, &count);
    items = tm_grow(items, count++, field->bytes);
    if (!items) return NULL;
    memcpy((char *)object + field->offset, &items, sizeof items);
    memcpy((char *)object + field->count_offset, &count, sizeof count);
    return items + (count - 1) * field->bytes;
}

const char *tm_field_key(const tm_field *field, const char *suffix, char key[TM_NAME_BYTES]) {
    snprintf(key, TM_NAME_BYTES, "%s_%s", field->key, suffix);
    return key;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the tables
static void free_lists(const tm_field *fields, void *object) {
    for (const tm_field *field = fields; field->key; field++) {
        if (field->kind == TM_FIELD_OBJECT)
            free_lists(field->fields, (char *)object + field->offset);
        if (field->kind != TM_FIELD_LIST) continue;
        size_t count;
        char *items = tm_field_items(field, object, &count);
        for (size_t i = 0; i < count; i++) free_lists(field->fields, items + i * field->bytes);
        free(items);
    }
}

void tunemul_profile_free(tunemul_profile *profile) {
    if (profile) free_lists(tm_profile_fields, profile);
    free(profile);
}
