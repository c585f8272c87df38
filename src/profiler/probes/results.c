#include "profiler/probes/results.h"

#include <stdlib.h>

#include "base/memory.h"
#include "tune/comparisons.h"

static tunemul_status record_read(const tm_case *item, tm_node *node) {
    tm_profile_memory *memory = &node->memory;
    tm_read *reads = tm_grow(memory->reads, memory->read_count, sizeof *reads);
    if (!reads) return TM_OUT_OF_MEMORY();
    memory->reads = reads;
    reads[memory->read_count++] = (tm_read){item->work.threads, item->rate};
    if (item->work.threads == node->threads) memory->read_gbps = item->rate;
    return TUNEMUL_OK;
}

static void raise_bandwidth(const tm_case *item, tm_rate *gbps) {
    const tm_work *work = &item->work;
    if (!tm_rate_is_known(&item->rate)) {
        if (!tm_rate_is_known(gbps) && gbps->missing[0] == '\0') *gbps = item->rate;
        return;
    }
    double rate = item->rate.median * (double)tm_work_bytes(work) / (double)(2 * work->n * work->k);
    if (rate <= gbps->median) return;
    tm_rate_set(gbps, &rate, 1);
    gbps->spread = item->rate.spread;
}

static tunemul_status record_rate(const tm_case *item, tm_profile_device *device) {
    const tm_work *work = &item->work;
    tm_device_rate *rates = tm_grow(device->rates, device->rate_count, sizeof *rates);
    if (!rates) return TM_OUT_OF_MEMORY();
    device->rates = rates;
    tm_device_rate *rate = &rates[device->rate_count++];
    *rate = (tm_device_rate){.batch = work->batch,
                             .n = work->n,
                             .k = work->k,
                             .experts = work->kind == TM_WORK_EXPERTS ? TM_EXPERTS : 0,
                             .heads = work->heads,
                             .kv_heads = work->kv_heads,
                             .threads = work->threads,
                             .repacked = work->repacked,
                             .repacked_row_bytes = work->repacked_row_bytes,
                             .gflops = item->rate};
    char label[TM_NAME_BYTES];
    TM_SET_TEXT(rate->operation, work->kind == TM_WORK_DELTA_NET ? TM_OPERATION_DELTA_NET
                                 : work->kind == TM_WORK_SCAN    ? TM_OPERATION_SCAN
                                 : rate->experts                 ? TM_OPERATION_EXPERTS
                                 : rate->heads                   ? TM_OPERATION_ATTENTION
                                                                 : TM_OPERATION_MATMUL);
    TM_SET_TEXT(rate->type, tm_type_label(work->type, label));
    TM_SET_TEXT(rate->strategy, work->strategy);
    if (work->kind == TM_WORK_MATMUL && work->batch == 1) raise_bandwidth(item, &device->read_gbps);
    return TUNEMUL_OK;
}

static tunemul_status record_on_device(const tm_case *item, tm_profile_device *device) {
    switch (item->work.kind) {
    case TM_WORK_NODE: device->node_us = item->rate; break;
    case TM_WORK_GRAPH: device->graph_us = item->rate; break;
    case TM_WORK_ELEMENTWISE: device->elementwise_gbps = item->rate; break;
    case TM_WORK_UPLOAD: device->upload_gbps = item->rate; break;
    default: return record_rate(item, device);
    }
    return TUNEMUL_OK;
}

static tunemul_status record_cases(const tm_cases *cases, tm_node *node) {
    for (size_t i = 0; i < cases->count; i++) {
        const tm_case *item = &cases->items[i];
        if (item->work.kind == TM_WORK_LOOKUP) node->model.embedding_lookup_us = item->rate;
        else if (item->work.kind == TM_WORK_READ) TM_TRY(record_read(item, node));
        else TM_TRY(record_on_device(item, &node->devices[item->device]));
    }
    return TUNEMUL_OK;
}

tunemul_status tm_complete_cases(tm_cases *cases, int64_t passes, double end, const tm_watch *watch,
                                 tm_node *node) {
    tunemul_status status = cases->is_incomplete
                                ? TM_OUT_OF_MEMORY()
                                : tm_measure_cases(cases->items, cases->count, passes, end, watch);
    if (status == TUNEMUL_OK) status = record_cases(cases, node);
    free(cases->items);
    *cases = (tm_cases){0};
    return status;
}

static tunemul_status record_part(const tm_part *part, tm_profile_part *record) {
    for (size_t i = 0; i < part->type_count; i++) {
        const tm_type_total *total = &part->types[i];
        tm_profile_share *types = tm_grow(record->types, record->type_count, sizeof *types);
        if (!types) return TM_OUT_OF_MEMORY();
        record->types = types;
        char label[TM_NAME_BYTES];
        types[i] = (tm_profile_share){"", total->parameters, total->bytes, total->operations};
        TM_SET_TEXT(types[i].type, tm_type_label(total->type, label));
        record->type_count++;
    }
    return TUNEMUL_OK;
}

tunemul_status tm_record_model(const tm_model *model, const tm_parts *parts,
                               tm_profile_model *record) {
    if (model->architecture) TM_SET_TEXT(record->architecture, model->architecture);
    record->parameters = model->parameters;
    record->weight_bytes = model->weight_bytes;
    TM_TRY(record_part(&parts->input, &record->input));
    for (int64_t i = 0; i < parts->layer_count; i++) {
        tm_profile_part *layers = tm_grow(record->layers, record->layer_count, sizeof *layers);
        if (!layers) return TM_OUT_OF_MEMORY();
        record->layers = layers;
        TM_TRY(record_part(&parts->layers[i], &layers[record->layer_count++]));
    }
    return record_part(&parts->output, &record->output);
}

// A store that cannot be read has had its warning, and the plug-in goes on without it too.
tunemul_status tm_record_comparisons(const tm_tuner *tuner, tm_node *node) {
    tm_comparisons list = {0};
    (void)tm_comparisons_load(tuner->store, &tuner->machine, node->ggml, &list);
    node->compared = calloc(list.count + 1, sizeof *node->compared);
    for (size_t i = 0; node->compared && i < list.count && i < TM_MOST_PROFILE_ITEMS; i++) {
        const tunemul_shape shape = list.items[i].shape;
        if (shape.n == 0 || shape.k == 0) continue; // attention's
        tm_compared_shape *record = &node->compared[node->compared_count++];
        *record = (tm_compared_shape){"", shape.n, shape.k,
                                      tm_comparison_favours_weights(&list.items[i])};
        char label[TM_NAME_BYTES];
        TM_SET_TEXT(record->type, tm_type_label(shape.type, label));
    }
    free(list.items);
    return node->compared ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}
