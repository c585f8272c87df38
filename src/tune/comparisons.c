#include "tune/comparisons.h"

#include <math.h>

#include "base/memory.h"
#include "tune/store_format.h"

// Speed-ups from here to its inverse are within the noise, and count as a tie.
static const double tie = 0.97;

static json_t *fingerprint_of(const tm_machine *machine, const char *host) {
    return json_pack("{ss ss si ss}", "cpu", machine->topology.cpu, "isa",
                     tm_isa_name(machine->isa), "kernel_revision", TM_KERNEL_REVISION, "host",
                     host);
}

static bool from_json(json_t *json, tm_comparison *comparison) {
    const json_t *speedups = json_object_get(json, "speedups");
    comparison->count = json_array_size(speedups);
    if (tm_shape_from_json(json, &comparison->shape) != TUNEMUL_OK || comparison->count == 0 ||
        comparison->count > TM_MOST_COMPARED_BATCHES)
        return false;
    for (size_t i = 0; i < comparison->count; i++) {
        tm_speedup *speedup = &comparison->speedups[i];
        const json_t *item = json_array_get(speedups, i);
        *speedup = (tm_speedup){json_integer_value(json_object_get(item, "batch")),
                                json_number_value(json_object_get(item, "over_best")),
                                json_number_value(json_object_get(item, "over_plain"))};
        if (speedup->batch <= (i ? speedup[-1].batch : 0) || speedup->over_best <= 0 ||
            speedup->over_plain <= 0)
            return false;
    }
    return true;
}

// A shape that does not read counts as unmeasured, and the next comparison replaces it.
static tunemul_status read_shapes(const json_t *shapes, tm_comparisons *list) {
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        tm_comparison comparison;
        if (!from_json(json_array_get(shapes, i), &comparison)) continue;
        tm_comparison *items = tm_grow(list->items, list->count, sizeof *items);
        if (!items) return TM_OUT_OF_MEMORY();
        list->items = items;
        items[list->count++] = comparison;
    }
    return TUNEMUL_OK;
}

tunemul_status tm_comparisons_load(const char *path, const tm_machine *machine, const char *host,
                                   tm_comparisons *list) {
    if (path[0] == '\0') return TUNEMUL_OK;
    json_t *document = NULL, *fingerprint = fingerprint_of(machine, host);
    tunemul_status status = fingerprint ? tm_store_open(path, &document) : TM_OUT_OF_MEMORY();
    if (status == TUNEMUL_OK)
        status = read_shapes(
            json_object_get(tm_store_entry(document, "hosts", fingerprint), "shapes"), list);
    json_decref(document);
    json_decref(fingerprint);
    return status;
}

static tunemul_status replace(json_t *shapes, const void *user) {
    const tm_comparison *comparison = user;
    const tunemul_shape shape = comparison->shape;
    json_t *json = json_pack("{ss sI sI s[]}", "type", tunemul_type_name(shape.type), "n",
                             (json_int_t)shape.n, "k", (json_int_t)shape.k, "speedups");
    TM_TRY(tm_store_put_shape(shapes, shape, json));
    for (size_t i = 0; i < comparison->count; i++) {
        const tm_speedup *speedup = &comparison->speedups[i];
        if (json_array_append_new(json_object_get(json, "speedups"),
                                  json_pack("{sI sf sf}", "batch", (json_int_t)speedup->batch,
                                            "over_best", speedup->over_best, "over_plain",
                                            speedup->over_plain)) != 0)
            return TM_OUT_OF_MEMORY();
    }
    return TUNEMUL_OK;
}

tunemul_status tm_comparison_save(const char *path, const tm_machine *machine, const char *host,
                                  const tm_comparison *comparison) {
    json_t *fingerprint = fingerprint_of(machine, host);
    if (!fingerprint) return TM_OUT_OF_MEMORY();
    const tunemul_status status = tm_store_edit(path, "hosts", fingerprint, replace, comparison);
    json_decref(fingerprint);
    return status;
}

const tm_comparison *tm_comparisons_find(const tm_comparisons *list, tunemul_shape shape) {
    const tunemul_shape matches[] = {shape, {shape.type, 0, shape.k}, {shape.type, shape.n, 0}};
    for (size_t match = 0; match < TM_COUNT(matches); match++)
        for (size_t i = 0; i < list->count; i++)
            if (tm_same_shape(list->items[i].shape, matches[match])) return &list->items[i];
    return NULL;
}

bool tm_comparison_allows_weights(const tm_comparison *comparison) {
    for (size_t i = 0; i < comparison->count; i++) {
        const tm_speedup *speedup = &comparison->speedups[i];
        // A batch that we decline runs at the plain layout's speed.
        if (speedup->over_best / fmin(1, speedup->over_plain) < tie) return false;
    }
    return true;
}

bool tm_comparison_favours_weights(const tm_comparison *comparison) {
    bool gains = false;
    for (size_t i = 0; i < comparison->count; i++)
        gains |= comparison->speedups[i].over_best > 1 / tie;
    return gains && tm_comparison_allows_weights(comparison);
}

bool tm_comparison_favours_batch(const tm_comparison *comparison, int64_t batch) {
    const tm_speedup *low = comparison->speedups, *last = low + comparison->count - 1;
    while (low < last && low[1].batch <= batch) low++;
    if (low == last || batch <= low->batch) return low->over_plain >= tie;
    const double along = (double)(batch - low->batch) / (double)(low[1].batch - low->batch);
    return (1 - along) * low->over_plain + along * low[1].over_plain >= tie;
}
