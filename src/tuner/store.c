#include "tuner/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "tuner/store_format.h"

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

static json_t *find_entry(const json_t *document, json_t *fingerprint) {
    return fingerprint ? tm_store_entry(document, "machines", fingerprint) : NULL;
}

// With a NULL list, only checks the entry.
static tunemul_status read_entry(const json_t *entry, tm_timings_list *list) {
    const json_t *shapes = json_object_get(entry, "shapes");
    if (!json_is_array(shapes)) return TM_FAIL(TUNEMUL_DAMAGED, "a machine has no list of shapes");
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        tm_timings timings;
        tunemul_status status = tm_timings_from_json(json_array_get(shapes, i), &timings);
        if (status == TUNEMUL_OK && list) status = tm_timings_put(list, &timings);
        tm_timings_free(&timings);
        if (status == TUNEMUL_DAMAGED)
            return TM_FAIL(status, "shape %zu: %s", i + 1, tunemul_last_error());
        // A later release's types are left for it.
        if (status != TUNEMUL_OK && status != TUNEMUL_UNSUPPORTED) return status;
    }
    return TUNEMUL_OK;
}

static tunemul_status read_document(const json_t *document, json_t *fingerprint,
                                    tm_timings_list *list) {
    const char *format = json_string_value(json_object_get(document, "format"));
    const json_int_t version = json_integer_value(json_object_get(document, "version"));
    const json_t *machines = json_object_get(document, "machines");
    if (version > TM_STORE_VERSION)
        return TM_FAIL(TUNEMUL_NEWER, "it has version %lld, and this release reads up to %d",
                       (long long)version, TM_STORE_VERSION);
    if (!format || strcmp(format, "tunemul-store") != 0 || version < 1 || !json_is_array(machines))
        return TM_FAIL(TUNEMUL_DAMAGED, "it lacks a store's format, version or machines");
    const json_t *own = find_entry(document, fingerprint);
    for (size_t i = 0; i < json_array_size(machines); i++) {
        const json_t *entry = json_array_get(machines, i);
        TM_TRY(read_entry(entry, entry == own ? list : NULL));
    }
    return TUNEMUL_OK;
}

// `*document` is NULL if there is no store yet, and needs releasing whatever the status.
static tunemul_status open_store(const char *path, json_t *fingerprint, json_t **document,
                                 tm_timings_list *list) {
    TM_TRY(tm_store_read(path, document));
    if (!*document) return TUNEMUL_OK;
    const tunemul_status status = read_document(*document, fingerprint, list);
    if (status == TUNEMUL_OK) return status;
    if (list) tm_timings_list_free(list);
    if (status == TUNEMUL_NO_MEMORY) return status;
    return TM_FAIL(status, "the store %s is %s: %s", path,
                   status == TUNEMUL_NEWER ? "from a newer tunemul" : "damaged",
                   tunemul_last_error());
}

tunemul_status tm_store_load(const char *path, json_t *fingerprint, tm_timings_list *list) {
    json_t *document;
    const tunemul_status status = open_store(path, fingerprint, &document, list);
    json_decref(document);
    return status;
}

tunemul_status tm_store_open(const char *path, json_t **document) {
    return open_store(path, NULL, document, NULL);
}

static bool has_more_backends(const json_t *entry, json_t *fingerprint) {
    json_t *wider = json_copy(fingerprint), *backends = json_object_get(entry, "backends");
    const bool has = json_object_set(wider, "backends", backends) == 0 &&
                     has_fingerprint(entry, wider) && !has_fingerprint(entry, fingerprint) &&
                     has_fingerprint(backends, json_object_get(fingerprint, "backends"));
    json_decref(wider);
    return has;
}

tunemul_status tm_store_borrow(const char *path, json_t *fingerprint, tm_timings_list *list) {
    json_t *document;
    tunemul_status status = tm_store_open(path, &document);
    const json_t *machines = json_object_get(document, "machines");
    for (size_t i = 0; i < json_array_size(machines) && status == TUNEMUL_OK; i++)
        if (has_more_backends(json_array_get(machines, i), fingerprint))
            status = read_entry(json_array_get(machines, i), list);
    const json_t *own = find_entry(document, fingerprint);
    if (status == TUNEMUL_OK && own) status = read_entry(own, list);
    json_decref(document);
    return status;
}

// NULL if memory ran out.
static json_t *shapes_of(json_t **document, const char *list, json_t *fingerprint) {
    if (!*document)
        *document = json_pack("{ss si s[]}", "format", "tunemul-store", "version", TM_STORE_VERSION,
                              "machines");
    if (!json_object_get(*document, list)) json_object_set_new(*document, list, json_array());
    json_t *entry = tm_store_entry(*document, list, fingerprint);
    if (!entry) {
        entry = json_copy(fingerprint);
        if (json_array_append_new(json_object_get(*document, list), entry) != 0 ||
            json_object_set_new(entry, "shapes", json_array()) != 0)
            return NULL;
    }
    return json_object_get(entry, "shapes");
}

tunemul_status tm_store_edit(const char *path, const char *list, json_t *fingerprint,
                             tunemul_status (*edit)(json_t *shapes, const void *user),
                             const void *user) {
    tm_store_lock lock;
    TM_TRY(tm_store_lock_take(path, &lock));
    json_t *document;
    tunemul_status status = tm_store_open(path, &document);
    if (status == TUNEMUL_OK) {
        json_t *shapes = shapes_of(&document, list, fingerprint);
        status = shapes ? edit(shapes, user) : TM_OUT_OF_MEMORY();
    }
    if (status == TUNEMUL_OK) status = tm_store_replace(&lock, document);
    json_decref(document);
    tm_store_lock_release(&lock);
    return status;
}

static bool is_fuller_and_unseen(json_t *json, const tm_timings *timings, const tm_timings *seen) {
    tm_timings stored;
    const bool read = tm_timings_from_json(json, &stored) == TUNEMUL_OK;
    const int64_t max_batch = stored.max_batch;
    const tunemul_effort effort = stored.effort;
    tm_timings_free(&stored);
    if (!read || (seen && seen->max_batch == max_batch && seen->effort == effort)) return false;
    return max_batch != timings->max_batch ? max_batch > timings->max_batch
                                           : effort > timings->effort;
}

static tunemul_status merge(json_t *shapes, const void *user) {
    const tm_timings *const *pair = user, *timings = pair[0], *seen = pair[1];
    for (size_t i = json_array_size(shapes); i-- > 0;) {
        tunemul_shape shape;
        json_t *stored = json_array_get(shapes, i);
        if (tm_shape_from_json(stored, &shape) != TUNEMUL_OK ||
            !tm_same_shape(shape, timings->shape))
            continue;
        if (is_fuller_and_unseen(stored, timings, seen)) return TUNEMUL_OK;
        json_array_remove(shapes, i);
    }
    if (json_array_append_new(shapes, tm_timings_to_json(timings)) != 0) return TM_OUT_OF_MEMORY();
    return TUNEMUL_OK;
}

tunemul_status tm_store_save(const char *path, json_t *fingerprint, const tm_timings *timings,
                             const tm_timings *seen) {
    return tm_store_edit(path, "machines", fingerprint, merge,
                         (const tm_timings *[]){timings, seen});
}

typedef struct reporter {
    void (*mismatch)(void *user, const char *message);
    void *user;
    size_t count;
    char message[1024];
    const tm_backend_state *states;
    bool spare_missing, told_of[TM_BACKEND_COUNT];
} reporter;

static void report(reporter *reporter) {
    reporter->count++;
    if (reporter->mismatch) reporter->mismatch(reporter->user, reporter->message);
}

static void write_value(const json_t *value, char *text, size_t size) {
    const size_t length = json_dumpb(value, text, size - 1, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (length > 0 && length < size) text[length] = '\0';
    else snprintf(text, size, "%s", value ? "something else" : "missing");
}

static void report_machine(const json_t *entry, size_t number, json_t *fingerprint,
                           reporter *reporter) {
    const char *key;
    json_t *value;
    json_object_foreach (fingerprint, key, value) {
        if (json_equal(json_object_get(entry, key), value)) continue;
        char stored[400], own[400];
        write_value(json_object_get(entry, key), stored, sizeof stored);
        write_value(value, own, sizeof own);
        snprintf(reporter->message, sizeof reporter->message,
                 "entry %zu: %s is %s in the store and %s here", number, key, stored, own);
        report(reporter);
    }
}

// False if the curve's device is not open, and so cannot be compared with it.
static bool check_backend(const tm_curve *curve, reporter *reporter) {
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT && curve->device[0]; i++) {
        const tm_backend_state *state = &reporter->states[i];
        if (state->available || strcmp(state->name, curve->stages[TUNEMUL_COMPUTE].backend) != 0)
            continue;
        if (state->asleep || reporter->spare_missing || reporter->told_of[i]) return false;
        reporter->told_of[i] = true;
        snprintf(reporter->message, sizeof reporter->message,
                 "the %s backend was measured, and is not available: %s", state->name,
                 state->detail);
        report(reporter);
        return false;
    }
    return true;
}

static void report_curves(const tm_timings *timings, const tm_strategies *strategies,
                          reporter *reporter) {
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        if (!check_backend(curve, reporter)) continue;
        const tm_strategy *named = tm_strategies_find(strategies, timings->shape.type, curve->name);
        char cause[400] = "there is no such strategy here";
        if (named && strcmp(curve->device, tm_strategy_device(named)) != 0) {
            snprintf(cause, sizeof cause, "it was measured on '%.160s', and here runs on '%.160s'",
                     curve->device, tm_strategy_device(named));
        } else if (named) {
            const int stage = tm_differing_stage(curve->stages, named->stages);
            if (stage < 0) continue;
            char stored[128], own[128];
            tm_describe_stage(&curve->stages[stage], stored, sizeof stored);
            tm_describe_stage(&named->stages[stage], own, sizeof own);
            snprintf(cause, sizeof cause, "its %s stage is '%s' in the store and '%s' here",
                     tm_stage_names[stage], stored, own);
        }
        snprintf(reporter->message, sizeof reporter->message, "%s %" PRId64 "x%" PRId64 ", %s: %s",
                 tunemul_type_name(timings->shape.type), timings->shape.n, timings->shape.k,
                 curve->name, cause);
        report(reporter);
    }
}

tunemul_status tm_store_validate(const char *path, json_t *fingerprint,
                                 const tm_strategies *strategies,
                                 const tm_backend_state states[TM_BACKEND_COUNT],
                                 bool spare_missing,
                                 void (*mismatch)(void *user, const char *message), void *user) {
    json_t *document;
    tm_timings_list list = {0};
    reporter reporter = {
        .mismatch = mismatch, .user = user, .states = states, .spare_missing = spare_missing};
    const tunemul_status status = open_store(path, fingerprint, &document, &list);
    const bool exists = document != NULL;
    const json_t *machines = json_object_get(document, "machines");
    if (status == TUNEMUL_OK && !find_entry(document, fingerprint))
        for (size_t i = 0; i < json_array_size(machines); i++)
            report_machine(json_array_get(machines, i), i + 1, fingerprint, &reporter);
    for (size_t i = 0; i < list.count; i++) report_curves(&list.items[i], strategies, &reporter);
    tm_timings_list_free(&list);
    json_decref(document);
    if (status != TUNEMUL_OK) return status;
    if (!exists) return TM_FAIL(TUNEMUL_UNTUNED, "there is no store at '%s'", path);
    if (reporter.count == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_STALE, "the store %s has %zu mismatches; the last: %s", path,
                   reporter.count, reporter.message);
}
