#include "tune/store.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tune/store_format.h"

json_t *tm_fingerprint(const tm_machine *machine, const tm_backend_state states[TM_BACKEND_COUNT]) {
    json_t *backends = json_object();
    for (int i = 0; i < TM_FIRST_DEVICE; i++) {
        if (!states[i].available) continue;
        if (json_object_set_new(backends, states[i].name, json_string(states[i].detail)) != 0) {
            json_decref(backends);
            return NULL;
        }
    }
    return json_pack("{ss ss si so si}", "cpu", machine->topology.cpu, "isa",
                     tm_isa_name(machine->isa), "threads", tm_machine_threads(machine), "backends",
                     backends, "kernel_revision", TM_KERNEL_REVISION);
}

static bool has_fingerprint(const json_t *entry, json_t *fingerprint) {
    const char *key;
    json_t *value;
    bool same = true;
    json_object_foreach (fingerprint, key, value) {
        same &= json_equal(json_object_get(entry, key), value) != 0;
    }
    return same;
}

json_t *tm_store_entry(const json_t *document, const char *list, json_t *fingerprint) {
    const json_t *entries = json_object_get(document, list);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (has_fingerprint(json_array_get(entries, i), fingerprint))
            return json_array_get(entries, i);
    return NULL;
}

// 0 if it has no count that could be true.
static int threads_of(const json_t *entry) {
    const json_int_t threads = json_integer_value(json_object_get(entry, "threads"));
    return threads > 0 && threads <= TM_MAX_THREADS ? (int)threads : 0;
}

// A shape that comes again replaces the earlier one. `places` has each one's index, since searching
// a long list would take quadratic time.
static tunemul_status put_timings(tm_timings *timings, json_t *places, tm_timings_list *list) {
    const tunemul_shape shape = timings->shape;
    char key[TM_NAME_BYTES];
    snprintf(key, sizeof key, "%d %" PRId64 " %" PRId64, shape.type, shape.n, shape.k);
    const json_t *known = json_object_get(places, key);
    const json_int_t place = known ? json_integer_value(known) : (json_int_t)list->count;
    if (json_object_set_new(places, key, json_integer(place)) != 0) return TM_OUT_OF_MEMORY();
    return tm_timings_put_at(list, (size_t)place, timings);
}

// For a tuner with so many threads. With a NULL list, only checks the entry.
static tunemul_status read_entry(const json_t *entry, int threads, json_t *places,
                                 tm_timings_list *list) {
    const json_t *shapes = json_object_get(entry, "shapes");
    if (!json_is_array(shapes)) return TM_FAIL(TUNEMUL_DAMAGED, "a machine has no list of shapes");
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        tm_timings timings;
        tunemul_status status = tm_timings_from_json(json_array_get(shapes, i), &timings);
        if (status == TUNEMUL_OK && list) {
            tm_timings_adapt(&timings, threads_of(entry), threads);
            status = put_timings(&timings, places, list);
        }
        tm_timings_free(&timings);
        if (status == TUNEMUL_DAMAGED)
            return TM_FAIL(status, "shape %zu: %s", i + 1, tunemul_last_error());
        // A later release's types are left for it.
        if (status != TUNEMUL_OK && status != TUNEMUL_UNSUPPORTED) return status;
    }
    return TUNEMUL_OK;
}

static tunemul_status check_version(const json_t *version) {
    const json_int_t number = json_integer_value(version);
    if (number == TM_STORE_VERSION) return TUNEMUL_OK;
    char found[TM_NAME_BYTES];
    tm_describe_json(version, found, sizeof found);
    return TM_FAIL(number > TM_STORE_VERSION ? TUNEMUL_NEWER : TUNEMUL_DAMAGED,
                   "it has %s%s, and this release reads only version %d%s",
                   version ? "version " : "no version", version ? found : "", TM_STORE_VERSION,
                   version && !json_is_integer(version) ? ", written as a whole number" : "");
}

static tunemul_status check_document(const json_t *document) {
    const char *format = json_string_value(json_object_get(document, "format"));
    const json_t *machines = json_object_get(document, "machines");
    if (!format || strcmp(format, "tunemul-store") != 0)
        return TM_FAIL(TUNEMUL_DAMAGED, "its format is not \"tunemul-store\"");
    TM_TRY(check_version(json_object_get(document, "version")));
    if (!json_is_array(machines)) return TM_FAIL(TUNEMUL_DAMAGED, "it has no list of machines");
    for (size_t i = 0; i < json_array_size(machines); i++)
        TM_TRY(read_entry(json_array_get(machines, i), 0, NULL, NULL));
    return TUNEMUL_OK;
}

tunemul_status tm_store_open(const char *path, json_t **document) {
    TM_TRY(tm_store_read(path, document));
    const tunemul_status status = *document ? check_document(*document) : TUNEMUL_OK;
    if (status == TUNEMUL_OK || status == TUNEMUL_NO_MEMORY) return status;
    return TM_FAIL(status, "the store %s is %s: %s", path,
                   status == TUNEMUL_NEWER ? "from a newer tunemul" : "damaged",
                   tunemul_last_error());
}

bool tm_store_can_lend(const json_t *entry, json_t *fingerprint) {
    const char *key;
    json_t *value;
    bool can = threads_of(entry) > 0;
    json_object_foreach (fingerprint, key, value) {
        const json_t *stored = json_object_get(entry, key);
        if (strcmp(key, "backends") == 0) can &= has_fingerprint(stored, value);
        else if (strcmp(key, "threads") != 0) can &= json_equal(stored, value) != 0;
    }
    return can;
}

typedef struct lender {
    const json_t *entry;
    double distance; // between its thread count and ours
    size_t place;
} lender;

static int by_falling_distance(const void *left, const void *right) {
    const lender *a = left, *b = right;
    if (a->distance != b->distance) return a->distance > b->distance ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

// The nearest thread count is read last, and so has the last word on each shape.
static tunemul_status borrow(const json_t *machines, const json_t *own, json_t *fingerprint,
                             json_t *places, tm_timings_list *list) {
    lender *lenders = calloc(json_array_size(machines) + 1, sizeof *lenders);
    if (!lenders) return TM_OUT_OF_MEMORY();
    const int threads = threads_of(fingerprint);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(machines); i++) {
        const json_t *entry = json_array_get(machines, i);
        if (entry != own && tm_store_can_lend(entry, fingerprint))
            lenders[count++] = (lender){entry, fabs(log2((double)threads_of(entry) / threads)), i};
    }
    qsort(lenders, count, sizeof *lenders, by_falling_distance);
    tunemul_status status = TUNEMUL_OK;
    for (size_t i = 0; i < count && status == TUNEMUL_OK; i++)
        status = read_entry(lenders[i].entry, threads, places, list);
    free(lenders);
    return status;
}

tunemul_status tm_store_timings(const json_t *document, json_t *fingerprint, bool borrows,
                                tm_timings_list *list) {
    const json_t *own = tm_store_entry(document, "machines", fingerprint);
    json_t *places = json_object();
    tunemul_status status = places ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
    if (status == TUNEMUL_OK && borrows)
        status = borrow(json_object_get(document, "machines"), own, fingerprint, places, list);
    if (status == TUNEMUL_OK && own) status = read_entry(own, threads_of(own), places, list);
    json_decref(places);
    if (status != TUNEMUL_OK) tm_timings_list_free(list);
    return status;
}
