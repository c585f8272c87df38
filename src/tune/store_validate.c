// Naming what keeps a store's measurements from being used.
#include <inttypes.h>
#include <stdio.h>

#include "base/unicode.h"
#include "tune/store.h"
#include "tune/store_format.h"

typedef struct reporter {
    void (*mismatch)(void *user, const char *message);
    void *user;
    size_t count;
    char message[1024];
    const tm_backend_state *states;
    bool is_lenient, told_of[TM_BACKEND_COUNT];
} reporter;

static void report(reporter *reporter) {
    reporter->count++;
    tm_make_harmless(reporter->message);
    if (reporter->mismatch) reporter->mismatch(reporter->user, reporter->message);
}

static void report_machine(const json_t *entry, size_t number, json_t *fingerprint,
                           reporter *reporter) {
    const char *key;
    json_t *value;
    json_object_foreach (fingerprint, key, value) {
        if (json_equal(json_object_get(entry, key), value)) continue;
        char stored[400], own[400];
        tm_describe_json(json_object_get(entry, key), stored, sizeof stored);
        tm_describe_json(value, own, sizeof own);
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
        if (state->asleep || reporter->is_lenient || reporter->told_of[i]) return false;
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
                                 const tm_backend_state states[TM_BACKEND_COUNT], bool is_lenient,
                                 void (*mismatch)(void *user, const char *message), void *user) {
    json_t *document;
    tm_timings_list list = {0};
    reporter reporter = {
        .mismatch = mismatch, .user = user, .states = states, .is_lenient = is_lenient};
    tunemul_status status = tm_store_open(path, &document);
    if (status == TUNEMUL_OK) status = tm_store_timings(document, fingerprint, false, &list);
    const bool exists = document != NULL;
    const json_t *machines = json_object_get(document, "machines");
    bool is_known = tm_store_entry(document, "machines", fingerprint) != NULL;
    for (size_t i = 0; is_lenient && i < json_array_size(machines); i++)
        is_known |= tm_store_can_lend(json_array_get(machines, i), fingerprint);
    if (status == TUNEMUL_OK && !is_known)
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
