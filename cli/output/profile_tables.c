#include "cli/output/profile_tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "cli/output/sheet.h"

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void put_machine(cli_sheet *sheet, const tm_node *node) {
    // Every machine has a first cell, so that the columns keep their order.
    cli_grid_set(&sheet->grid, "Rank", sheet->column, json_null());
    cli_put_count(cli_at(sheet, "Rank"), node->rank);
    if (!cli_put_absent(cli_at(sheet, "RPC server"), "failed", node->failure))
        cli_put_text(sheet, node->rpc);
    cli_put_text(cli_at(sheet, "System"), node->system);
    cli_put_count(cli_at(sheet, "Threads used"), node->threads);
    char version[TM_TEXT_BYTES]; // without the long list of features
    snprintf(version, sizeof version, "%.*s", (int)strcspn(node->ggml, ","), node->ggml);
    cli_put_text(cli_at(sheet, "Also measured"), version);
}

// Down the column of the machine that they start from.
static void put_links(cli_sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->link_count; i++) {
        const tm_link *link = &node->links[i];
        tm_rate bandwidth = link->gbps;
        bandwidth.median *= 1000;
        cli_put_rate(cli_at(sheet, "Link to %s, round trip, us", link->to), &link->latency_us);
        cli_put_rate(cli_at(sheet, "Link to %s, MB/s", link->to), &bandwidth);
    }
}

static void put_cpu(cli_sheet *sheet, const tm_node *node) {
    const tm_profile_cpu *cpu = &node->cpu;
    if (cli_put_absent(cli_at(sheet, "CPU"), "missing", cpu->missing)) return;
    cli_put_text(sheet, cpu->name);
    cli_put_text(cli_at(sheet, "CPU, description"), cpu->description);
    char list[CLI_TITLE_BYTES] = "", item[TM_TEXT_BYTES];
    for (size_t i = 0; i < cpu->core_kind_count; i++) {
        snprintf(item, sizeof item, "%" PRId64 " %s", cpu->core_kinds[i].cores,
                 cpu->core_kinds[i].name);
        tm_append_item(list, sizeof list, item);
    }
    cli_put_text(cli_at(sheet, "Cores"), list);
    list[0] = '\0';
    for (const tm_cache *cache = cpu->caches; cache && cache < cpu->caches + cpu->cache_count;
         cache++) {
        snprintf(item, sizeof item, "%s %" PRId64 " x %" PRId64 " KiB", cache->name, cache->count,
                 cache->bytes >> 10);
        if (cache->bytes != TM_UNKNOWN) tm_append_item(list, sizeof list, item);
    }
    cli_put_text(cli_at(sheet, "Caches"), list);
    if (cpu->numa_node_count > 0)
        cli_put_count(cli_at(sheet, "NUMA nodes"), (int64_t)cpu->numa_node_count);
}

static void put_memory(cli_sheet *sheet, const tm_node *node) {
    const tm_profile_memory *memory = &node->memory;
    if (cli_put_absent(cli_at(sheet, "Memory"), "missing", memory->missing)) return;
    cli_put_bytes(sheet, memory->total_bytes);
    cli_put_bytes(cli_at(sheet, "Memory, available"), memory->available_bytes);
    cli_put_bytes(cli_at(sheet, "Swap"), memory->swap_total_bytes);
    cli_put_bytes(cli_at(sheet, "Swap, available"), memory->swap_available_bytes);
    cli_put_rate(cli_at(sheet, "Memory read, GB/s"), &memory->read_gbps);
    for (size_t i = 0; i < memory->read_count; i++) {
        const tm_read *read = &memory->reads[i];
        cli_put_rate(cli_at(sheet, "Memory read, %" PRId64 " thread%s, GB/s", read->threads,
                            plural(read->threads)),
                     &read->gbps);
    }
}

static void put_disk(cli_sheet *sheet, const tm_node *node) {
    const tm_profile_disk *disk = &node->disk;
    if (cli_put_absent(cli_at(sheet, "Disk"), "missing", disk->missing)) return;
    char place[TM_PATH_BYTES + TM_NAME_BYTES];
    snprintf(place, sizeof place, "%s%s%s", disk->folder, disk->read_only ? " (read-only)" : "",
             disk->memory_backed ? " (memory-backed)" : "");
    cli_put_text(sheet, place);
    cli_put_count(cli_at(sheet, "Disk threads"), disk->threads);
    cli_put_rate(cli_at(sheet, "Disk sequential read, GB/s"), &disk->sequential_read_gbps);
    cli_put_rate(cli_at(sheet, "Disk sequential write, GB/s"), &disk->sequential_write_gbps);
    // A hard disk's would show as zero in GB/s.
    tm_rate read = disk->random_read_gbps, write = disk->random_write_gbps;
    read.median *= 1000;
    write.median *= 1000;
    cli_put_rate(cli_at(sheet, "Disk random read, MB/s"), &read);
    cli_put_rate(cli_at(sheet, "Disk random write, MB/s"), &write);
}

static void put_backends(cli_sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->backend_count; i++) {
        const tm_profile_backend *backend = &node->backends[i];
        cli_at(sheet, "Can use %s", backend->name);
        const char *word = strcmp(backend->reason, TM_NOT_SOUGHT) == 0 ? "unknown" : "no";
        if (backend->available) cli_put_text(sheet, "yes");
        else if (!cli_put_absent(sheet, word, backend->reason)) cli_put_text(sheet, word);
    }
}

static void put_model(cli_sheet *sheet, const tm_node *node) {
    const tm_profile_model *model = &node->model;
    if (model->missing[0] != '\0') return;
    cli_put_text(cli_at(sheet, "Model"), model->name);
    cli_put_count(cli_at(sheet, "Model parameters"), model->parameters);
    cli_put_bytes(cli_at(sheet, "Model weights"), model->weight_bytes);
    cli_put_rate(cli_at(sheet, "Embedding lookup, us"), &model->embedding_lookup_us);
}

static const char *label_of(const tm_profile_device *device, char label[TM_TEXT_BYTES]) {
    snprintf(label, TM_TEXT_BYTES, "%s %s", device->source, device->name);
    return label;
}

static void put_devices(cli_sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) {
        const tm_profile_device *device = &node->devices[i];
        char label[TM_TEXT_BYTES];
        cli_put_text(cli_at(sheet, "%s", label_of(device, label)),
                     device->description[0] ? device->description : device->kind);
        cli_put_bytes(cli_at(sheet, "%s, memory", label), device->total_bytes);
        cli_put_bytes(cli_at(sheet, "%s, free memory", label), device->free_bytes);
        cli_put_rate(cli_at(sheet, "%s, read, GB/s", label), &device->read_gbps);
        cli_put_rate(cli_at(sheet, "%s, upload, GB/s", label), &device->upload_gbps);
        cli_put_rate(cli_at(sheet, "%s, elementwise, GB/s", label), &device->elementwise_gbps);
        cli_put_rate(cli_at(sheet, "%s, a node, us", label), &device->node_us);
        cli_put_rate(cli_at(sheet, "%s, a graph, us", label), &device->graph_us);
    }
}

// A model's type may have cases in several shapes, of which the first needs no name.
static bool is_further_shape(const tm_profile_device *device, const tm_device_rate *rate) {
    for (const tm_device_rate *other = device->rates; other < rate; other++)
        if (other->batch == rate->batch && other->threads == rate->threads &&
            strcmp(other->type, rate->type) == 0 && strcmp(other->operation, rate->operation) == 0)
            return true;
    return false;
}

// Moves to the row of a rate's case, whatever its batch.
static cli_sheet *at_case(cli_sheet *sheet, const tm_node *node, const tm_profile_device *device,
                          const tm_device_rate *rate) {
    char detail[TM_TEXT_BYTES] = "";
    if (rate->heads > 0)
        snprintf(detail, sizeof detail, " %s, %" PRId64 "/%" PRId64 " heads of %" PRId64,
                 rate->operation, rate->heads, rate->kv_heads, rate->k);
    else if (rate->threads != node->threads && rate->threads > 0)
        snprintf(detail, sizeof detail, ", %" PRId64 " thread%s", rate->threads,
                 plural(rate->threads));
    else if (is_further_shape(device, rate))
        snprintf(detail, sizeof detail, ", %" PRId64 "x%" PRId64, rate->n, rate->k);
    return cli_at(sheet, "%s%s", rate->type, detail);
}

static void name_batch(const tm_device_rate *rate, char name[TM_TEXT_BYTES]) {
    const bool is_plain = rate->heads > 0 || strcmp(rate->operation, TM_OPERATION_MATMUL) == 0;
    snprintf(name, TM_TEXT_BYTES, "%s%sbatch %" PRId64, is_plain ? "" : rate->operation,
             is_plain ? "" : " at ", rate->batch);
}

static void put_rates(cli_sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) {
        const tm_profile_device *device = &node->devices[i];
        for (size_t j = 0; j < device->rate_count; j++) {
            char label[TM_TEXT_BYTES], work[CLI_TITLE_BYTES], batch[TM_TEXT_BYTES];
            memcpy(work, at_case(sheet, node, device, &device->rates[j])->row, sizeof work);
            name_batch(&device->rates[j], batch);
            cli_put_rate(cli_at(sheet, "%s, %s, %s, GFLOPS", label_of(device, label), work, batch),
                         &device->rates[j].gflops);
        }
    }
}

static void print_device(cli_sheet *sheet, const tm_node *node, const tm_profile_device *device) {
    char label[TM_TEXT_BYTES], corner[CLI_TITLE_BYTES], batch[TM_TEXT_BYTES];
    snprintf(corner, sizeof corner, "%s, GFLOPS", label_of(device, label));
    sheet->grid.corner = corner;
    sheet->column = batch;
    for (size_t i = 0; i < device->rate_count; i++) {
        name_batch(&device->rates[i], batch);
        cli_put_rate(at_case(sheet, node, device, &device->rates[i]), &device->rates[i].gflops);
    }
    cli_print_next(sheet, CLI_NUMBER);
}

static void put_parts(cli_sheet *sheet, const char *name, const tm_profile_part *parts,
                      size_t count) {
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
        cli_put_count(cli_at(sheet, "%s, %s", name, type),
                      json_integer_value(json_array_get(sum, 0)));
        sheet->column = "Bytes";
        cli_put_bytes(sheet, json_integer_value(json_array_get(sum, 1)));
        sheet->column = "Operations a token";
        cli_put_count(sheet, json_integer_value(json_array_get(sum, 2)));
    }
    json_decref(sums);
}

static void print_details(cli_sheet *sheet, const tm_node *node) {
    for (size_t i = 0; i < node->device_count; i++) print_device(sheet, node, &node->devices[i]);
    sheet->grid.corner = "Model";
    put_parts(sheet, "Input", &node->model.input, 1);
    put_parts(sheet, "Layers", node->model.layers, node->model.layer_count);
    put_parts(sheet, "Output", &node->model.output, 1);
    cli_print_next(sheet, CLI_COUNT);
}

// As the keys of an object, in order. Two machines may have one name.
static json_t *name_columns(const tunemul_profile *profile, const char *corner) {
    json_t *names = json_object();
    for (size_t i = 0; i < profile->node_count; i++) {
        char name[CLI_TITLE_BYTES];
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
    static void (*const sections[])(cli_sheet *, const tm_node *) = {
        put_machine,  put_links, put_cpu,     put_memory, put_disk,
        put_backends, put_model, put_devices, put_rates};
    const bool is_one_table = profile->node_count > 1 || format == CLI_CSV;
    cli_sheet sheet = {.format = format, .grid = {.corner = "Machine"}, .reasons = json_object()};
    json_t *names = name_columns(profile, sheet.grid.corner);
    const json_t *index;
    for (size_t i = 0; i < TM_COUNT(sections) - !is_one_table; i++)
        json_object_foreach (names, sheet.column, index)
            sections[i](&sheet, &profile->nodes[json_integer_value(index)]);
    cli_grid_print(&sheet.grid, format, CLI_TEXT);
    if (!is_one_table) print_details(&sheet, profile->nodes);
    if (format != CLI_CSV) cli_print_notes(&sheet);
    json_decref(names);
    json_decref(sheet.reasons);
}
