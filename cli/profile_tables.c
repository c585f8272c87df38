#include "profile_tables.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "grid.h"

enum { TITLE_BYTES = 2 * TM_TEXT_BYTES };

typedef struct sheet {
    cli_format format;
    cli_grid grid;
    const char *column;    // that cells go to
    char row[TITLE_BYTES]; // likewise
    json_t *reasons;       // for what is missing, each with its note's number
} sheet;

// Moves to a row.
TM_PRINTF(2, 3) static sheet *at(sheet *sheet, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sheet->row, sizeof sheet->row, format, arguments);
    va_end(arguments);
    return sheet;
}

static void put(sheet *sheet, json_t *cell) {
    cli_grid_set(&sheet->grid, sheet->row, sheet->column, cell);
}

static void put_text(sheet *sheet, const char *text) {
    if (text[0] != '\0') put(sheet, cli_string(text));
}

static void put_count(sheet *sheet, int64_t count) {
    if (count != TM_UNKNOWN) put(sheet, json_integer(count));
}

static void put_bytes(sheet *sheet, int64_t bytes) {
    if (sheet->format == CLI_CSV || bytes == TM_UNKNOWN) put_count(sheet, bytes);
    else put(sheet, cli_styled((double)bytes, CLI_BYTES));
}

// A reason is too long for a cell that people read. False if there is none.
static bool put_absent(sheet *sheet, const char *word, const char *reason) {
    if (reason[0] == '\0') return false;
    if (!json_object_get(sheet->reasons, reason))
        json_object_set_new_nocheck(sheet->reasons, reason,
                                    json_integer((json_int_t)json_object_size(sheet->reasons) + 1));
    char cell[TITLE_BYTES];
    if (sheet->format == CLI_CSV) snprintf(cell, sizeof cell, "%s: %s", word, reason);
    else
        snprintf(cell, sizeof cell, "%s (%" JSON_INTEGER_FORMAT ")", word,
                 json_integer_value(json_object_get(sheet->reasons, reason)));
    put_text(sheet, cell);
    return true;
}

static void put_rate(sheet *sheet, const tm_rate *rate) {
    if (!tm_rate_is_known(rate)) {
        put_absent(sheet, "missing", rate->missing);
    } else if (sheet->format == CLI_CSV) {
        put(sheet, cli_number(rate->median));
        const size_t used = strlen(sheet->row);
        snprintf(sheet->row + used, sizeof sheet->row - used, ", spread");
        put(sheet, cli_number(rate->spread));
    } else {
        json_t *median = cli_styled(rate->median, CLI_NUMBER);
        char cell[TITLE_BYTES], spread[TM_NAME_BYTES] = "";
        if (isfinite(rate->spread)) snprintf(spread, sizeof spread, " ±%.0f%%", 100 * rate->spread);
        snprintf(cell, sizeof cell, "%s%s", json_string_value(median), spread);
        put_text(sheet, cell);
        json_decref(median);
    }
}

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void put_machine(sheet *sheet, const tm_node *node) {
    put(at(sheet, "Rank"), node->rank == TM_UNKNOWN ? json_null() : json_integer(node->rank));
    put_text(at(sheet, "System"), node->system);
    put_count(at(sheet, "Threads used"), node->threads);
    put_text(at(sheet, "ggml"), node->ggml);
}

static void put_cpu(sheet *sheet, const tm_node *node) {
    const tm_profile_cpu *cpu = &node->cpu;
    if (put_absent(at(sheet, "CPU"), "missing", cpu->missing)) return;
    put_text(sheet, cpu->name);
    put_text(at(sheet, "CPU, description"), cpu->description);
    char list[TITLE_BYTES] = "", item[TM_TEXT_BYTES];
    for (size_t i = 0; i < cpu->core_kind_count; i++) {
        snprintf(item, sizeof item, "%" PRId64 " %s", cpu->core_kinds[i].cores,
                 cpu->core_kinds[i].name);
        tm_append_item(list, sizeof list, item);
    }
    put_text(at(sheet, "Cores"), list);
    list[0] = '\0';
    for (const tm_cache *cache = cpu->caches; cache && cache < cpu->caches + cpu->cache_count;
         cache++) {
        snprintf(item, sizeof item, "%s %" PRId64 " x %" PRId64 " KiB", cache->name, cache->count,
                 cache->bytes >> 10);
        if (cache->bytes != TM_UNKNOWN) tm_append_item(list, sizeof list, item);
    }
    put_text(at(sheet, "Caches"), list);
    if (cpu->numa_node_count > 0) put_count(at(sheet, "NUMA nodes"), (int64_t)cpu->numa_node_count);
}

static void put_memory(sheet *sheet, const tm_node *node) {
    const tm_profile_memory *memory = &node->memory;
    if (put_absent(at(sheet, "Memory"), "missing", memory->missing)) return;
    put_bytes(sheet, memory->total_bytes);
    put_bytes(at(sheet, "Memory, available"), memory->available_bytes);
    put_bytes(at(sheet, "Swap"), memory->swap_total_bytes);
    put_bytes(at(sheet, "Swap, available"), memory->swap_available_bytes);
    put_rate(at(sheet, "Memory read, GB/s"), &memory->read_gbps);
    for (size_t i = 0; i < memory->read_count; i++) {
        const tm_read *read = &memory->reads[i];
        put_rate(at(sheet, "Memory read, %" PRId64 " thread%s, GB/s", read->threads,
                    plural(read->threads)),
                 &read->gbps);
    }
}

static void put_disk(sheet *sheet, const tm_node *node) {
    const tm_profile_disk *disk = &node->disk;
    if (put_absent(at(sheet, "Disk"), "missing", disk->missing)) return;
    char place[TM_PATH_BYTES + TM_NAME_BYTES];
    snprintf(place, sizeof place, "%s%s%s", disk->folder, disk->read_only ? " (read-only)" : "",
             disk->memory_backed ? " (memory-backed)" : "");
    put_text(sheet, place);
    put_count(at(sheet, "Disk threads"), disk->threads);
    put_rate(at(sheet, "Disk sequential read, GB/s"), &disk->sequential_read_gbps);
    put_rate(at(sheet, "Disk sequential write, GB/s"), &disk->sequential_write_gbps);
    // A hard disk's would show as zero in GB/s.
    tm_rate read = disk->random_read_gbps, write = disk->random_write_gbps;
    read.median *= 1000;
    write.median *= 1000;
    put_rate(at(sheet, "Disk random read, MB/s"), &read);
    put_rate(at(sheet, "Disk random write, MB/s"), &write);
}

static void put_backends(sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->backend_count; i++) {
        const tm_profile_backend *backend = &node->backends[i];
        at(sheet, "Can use %s", backend->name);
        if (backend->available) put_text(sheet, "yes");
        else if (!put_absent(sheet, "no", backend->reason)) put_text(sheet, "no");
    }
}

static void put_model(sheet *sheet, const tm_node *node) {
    const tm_profile_model *model = &node->model;
    if (model->missing[0] != '\0') return;
    put_text(at(sheet, "Model"), model->name);
    put_count(at(sheet, "Model parameters"), model->parameters);
    put_bytes(at(sheet, "Model weights"), model->weight_bytes);
    put_rate(at(sheet, "Embedding lookup, us"), &model->embedding_lookup_us);
}

static const char *label_of(const tm_profile_device *device, char label[TM_TEXT_BYTES]) {
    snprintf(label, TM_TEXT_BYTES, "%s %s", device->source, device->name);
    return label;
}

static void put_devices(sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) {
        const tm_profile_device *device = &node->devices[i];
        char label[TM_TEXT_BYTES];
        put_text(at(sheet, "%s", label_of(device, label)), device->description);
        put_bytes(at(sheet, "%s, memory", label), device->total_bytes);
        put_bytes(at(sheet, "%s, free memory", label), device->free_bytes);
        put_rate(at(sheet, "%s, read, GB/s", label), &device->read_gbps);
        put_rate(at(sheet, "%s, upload, GB/s", label), &device->upload_gbps);
        put_rate(at(sheet, "%s, elementwise, GB/s", label), &device->elementwise_gbps);
        put_rate(at(sheet, "%s, a node, us", label), &device->node_us);
        put_rate(at(sheet, "%s, a graph, us", label), &device->graph_us);
    }
}

// Moves to the row of a rate's case, whatever its batch.
static sheet *at_case(sheet *sheet, const tm_node *node, const tm_device_rate *rate) {
    char detail[TM_TEXT_BYTES] = "";
    if (rate->heads > 0)
        snprintf(detail, sizeof detail, " %s, %" PRId64 "/%" PRId64 " heads of %" PRId64,
                 rate->operation, rate->heads, rate->kv_heads, rate->k);
    else if (rate->threads != node->threads && rate->threads > 0)
        snprintf(detail, sizeof detail, ", %" PRId64 " thread%s", rate->threads,
                 plural(rate->threads));
    return at(sheet, "%s%s", rate->type, detail);
}

static void name_batch(const tm_device_rate *rate, char name[TM_TEXT_BYTES]) {
    const bool is_plain = rate->heads > 0 || strcmp(rate->operation, TM_OPERATION_PRODUCT) == 0;
    snprintf(name, TM_TEXT_BYTES, "%s%sbatch %" PRId64, is_plain ? "" : rate->operation,
             is_plain ? "" : " at ", rate->batch);
}

static void put_rates(sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) {
        const tm_profile_device *device = &node->devices[i];
        for (size_t j = 0; j < device->rate_count; j++) {
            char label[TM_TEXT_BYTES], work[TITLE_BYTES], batch[TM_TEXT_BYTES];
            memcpy(work, at_case(sheet, node, &device->rates[j])->row, sizeof work);
            name_batch(&device->rates[j], batch);
            put_rate(at(sheet, "%s, %s, %s, GFLOPS", label_of(device, label), work, batch),
                     &device->rates[j].gflops);
        }
    }
}

static void print_next(sheet *sheet, cli_style style) {
    if (sheet->grid.rows) putchar('\n');
    cli_grid_print(&sheet->grid, sheet->format, style);
    sheet->grid.corner = sheet->column = NULL;
}

static void print_device(sheet *sheet, const tm_node *node, const tm_profile_device *device) {
    char label[TM_TEXT_BYTES], corner[TITLE_BYTES], batch[TM_TEXT_BYTES];
    snprintf(corner, sizeof corner, "%s, GFLOPS", label_of(device, label));
    sheet->grid.corner = corner;
    sheet->column = batch;
    for (size_t i = 0; i < device->rate_count; i++) {
        name_batch(&device->rates[i], batch);
        put_rate(at_case(sheet, node, &device->rates[i]), &device->rates[i].gflops);
    }
    print_next(sheet, CLI_NUMBER);
}

static void put_parts(sheet *sheet, const char *name, const tm_profile_part *parts, size_t count) {
    json_t *sums = json_object(), *sum;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < parts[i].type_count; j++) {
            const tm_profile_share *share = &parts[i].types[j];
            const int64_t values[] = {share->parameters, share->bytes, share->operations};
            const json_t *before = json_object_get(sums, share->type);
            sum = json_array();
            for (size_t k = 0; k < TM_COUNT(values); k++)
                json_array_append_new(
                    sum, json_integer(tm_add(json_integer_value(json_array_get(before, k)),
                                             tm_max(values[k], 0))));
            json_object_set_new_nocheck(sums, share->type, sum);
        }
    }
    const char *type;
    json_object_foreach (sums, type, sum) {
        sheet->column = "Parameters";
        put_count(at(sheet, "%s, %s", name, type), json_integer_value(json_array_get(sum, 0)));
        sheet->column = "Bytes";
        put_bytes(sheet, json_integer_value(json_array_get(sum, 1)));
        sheet->column = "Operations a token";
        put_count(sheet, json_integer_value(json_array_get(sum, 2)));
    }
    json_decref(sums);
}

static void print_details(sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) print_device(sheet, node, &node->devices[i]);
    sheet->grid.corner = "Model";
    put_parts(sheet, "Input", &node->model.input, 1);
    put_parts(sheet, "Layers", node->model.layers, node->model.layer_count);
    put_parts(sheet, "Output", &node->model.output, 1);
    print_next(sheet, CLI_COUNT);
}

static void print_notes(sheet *sheet) {
    const char *reason;
    const json_t *number;
    sheet->grid.corner = "Note";
    sheet->column = "Reason";
    json_object_foreach (sheet->reasons, reason, number)
        put_text(at(sheet, "(%" JSON_INTEGER_FORMAT ")", json_integer_value(number)), reason);
    print_next(sheet, CLI_TEXT);
}

// As the keys of an object, in order. Two machines may have one name.
static json_t *name_columns(const tunemul_profile *profile, const char *corner) {
    json_t *names = json_object();
    for (size_t i = 0; i < profile->node_count; i++) {
        char name[TITLE_BYTES];
        TM_SET_TEXT(name, profile->nodes[i].name);
        for (int copy = 2; json_object_get(names, name) || strcmp(name, corner) == 0; copy++)
            snprintf(name, sizeof name, "%s (%d)", profile->nodes[i].name, copy);
        json_object_set_new_nocheck(names, name, json_integer((json_int_t)i));
    }
    return names;
}

void cli_print_profile(const tunemul_profile *profile, cli_format format) {
    if (format == CLI_JSON) {
        json_t *document = tm_profile_document(profile);
        cli_print(format, &(cli_report){.document = document});
        json_decref(document);
        return;
    }
    static void (*const sections[])(sheet *, const tm_node *) = {
        put_machine,  put_cpu,   put_memory,  put_disk,
        put_backends, put_model, put_devices, put_rates};
    const bool is_one_table = profile->node_count > 1 || format == CLI_CSV;
    sheet sheet = {.format = format, .grid = {.corner = "Machine"}, .reasons = json_object()};
    json_t *names = name_columns(profile, sheet.grid.corner);
    const json_t *index;
    for (size_t i = 0; i < TM_COUNT(sections) - !is_one_table; i++)
        json_object_foreach (names, sheet.column, index)
            sections[i](&sheet, &profile->nodes[json_integer_value(index)]);
    cli_grid_print(&sheet.grid, format, CLI_TEXT);
    if (!is_one_table) print_details(&sheet, profile->nodes);
    if (format != CLI_CSV) print_notes(&sheet);
    json_decref(names);
    json_decref(sheet.reasons);
}
