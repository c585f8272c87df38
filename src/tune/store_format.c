#include "tune/store_format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/c_locale.h"

#include "base/text.h"

const char *const tm_stage_names[TUNEMUL_STAGES] = {"prepare", "compute", "finish"};
static const char *const modes[] = {"absent", "serial", "parallel", NULL};
static const char *const idles[] = {"spin", "sleep", NULL};
static const char *const efforts[] = {"quick", "normal", "exhaustive", NULL};

static int find_name(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (tm_strcasecmp(names[i], name) == 0) return i;
    return -1;
}

void tm_describe_json(const json_t *value, char *text, size_t size) {
    const tm_locales locales = tm_enter_c_locale();
    const size_t length = json_dumpb(value, text, size - 1,
                                     JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    tm_leave_c_locale(locales);
    if (length > 0 && length < size) text[length] = '\0';
    else snprintf(text, size, "%s", value ? "something else" : "missing");
}

void tm_describe_stage(const tm_stage *stage, char *text, size_t size) {
    if (stage->mode == TUNEMUL_ABSENT) snprintf(text, size, "%s", modes[stage->mode]);
    else
        snprintf(text, size, "%s on %s, idle threads %s%s", modes[stage->mode], stage->backend,
                 idles[stage->idle], stage->independent_of_n ? ", independent of N" : "");
}

tunemul_status tm_effort_parse(const char *name, tunemul_effort *effort) {
    const int index = find_name(efforts, name);
    if (index < 0)
        return TM_FAIL(TUNEMUL_INVALID, "unknown effort '%s'; use quick, normal or exhaustive",
                       name);
    *effort = (tunemul_effort)(TUNEMUL_QUICK + index);
    return TUNEMUL_OK;
}

static json_t *stage_to_json(const tm_stage *stage) {
    if (stage->mode == TUNEMUL_ABSENT) return json_pack("{ss}", "mode", modes[stage->mode]);
    return json_pack("{ss ss ss sb}", "mode", modes[stage->mode], "backend", stage->backend, "idle",
                     idles[stage->idle], "independent_of_n", stage->independent_of_n);
}

static double to_thousandths(double value) { return round(value * 1e3) / 1e3; }

json_t *tm_stage_times_to_json(const double stage_us[TUNEMUL_STAGES]) {
    return json_pack("[fff]", to_thousandths(stage_us[0]), to_thousandths(stage_us[1]),
                     to_thousandths(stage_us[2]));
}

// Gives up the array at the first failure, so that no partial one is ever saved.
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

static json_t *curve_to_json(const tm_curve *curve) {
    json_t *samples = json_array();
    for (size_t i = 0; i < curve->count; i++) {
        const tm_sample *sample = &curve->samples[i];
        samples = append(samples, json_pack("{sI so sf}", "batch", (json_int_t)sample->batch,
                                            "stage_us", tm_stage_times_to_json(sample->stage_us),
                                            "noise", round(sample->noise * 1e4) / 1e4));
    }
    return json_pack("{ss ss* s[ooo] sb so}", "name", curve->name, "device",
                     curve->device[0] ? curve->device : NULL, "stages",
                     stage_to_json(&curve->stages[0]), stage_to_json(&curve->stages[1]),
                     stage_to_json(&curve->stages[2]), "rejected", curve->rejected, "samples",
                     samples);
}

json_t *tm_timings_to_json(const tm_timings *timings) {
    json_t *curves = json_array();
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        const bool withdrew = curve->device[0] && curve->count == 0 && !curve->rejected;
        if (!withdrew) curves = append(curves, curve_to_json(curve));
    }
    return json_pack("{ss sI sI ss sI so}", "type", tunemul_type_name(timings->shape.type), "n",
                     (json_int_t)timings->shape.n, "k", (json_int_t)timings->shape.k, "effort",
                     efforts[timings->effort - TUNEMUL_QUICK], "max_batch",
                     (json_int_t)timings->max_batch, "strategies", curves);
}

static tunemul_status unpack_failure(const char *what, const json_error_t *error) {
    if (json_error_code(error) == json_error_out_of_memory) return TM_OUT_OF_MEMORY();
    return TM_FAIL(TUNEMUL_DAMAGED, "%s: %s", what, error->text);
}

#define UNPACK(what, json, ...)                                                                    \
    do {                                                                                           \
        json_error_t error;                                                                        \
        if (json_unpack_ex(json, &error, 0, __VA_ARGS__) != 0)                                     \
            return unpack_failure(what, &error);                                                   \
    } while (0)

static tunemul_status copy_name(const char *name, char copy[TM_NAME_BYTES]) {
    if (snprintf(copy, TM_NAME_BYTES, "%s", name) >= TM_NAME_BYTES)
        return TM_FAIL(TUNEMUL_DAMAGED, "the name '%s...' is too long", copy);
    tm_keep_printable(copy);
    return TUNEMUL_OK;
}

static tunemul_status stage_from_json(json_t *json, tm_stage *stage) {
    const char *mode, *backend = "", *idle = idles[0];
    int independent_of_n = false;
    UNPACK("a stage", json, "{ss}", "mode", &mode);
    if (find_name(modes, mode) != TUNEMUL_ABSENT)
        UNPACK("a stage", json, "{ss ss s?b}", "backend", &backend, "idle", &idle,
               "independent_of_n", &independent_of_n);
    if (find_name(modes, mode) < 0 || find_name(idles, idle) < 0)
        return TM_FAIL(TUNEMUL_DAMAGED, "a stage cannot be '%s' with idle threads that '%s'", mode,
                       idle);
    stage->mode = (tunemul_mode)find_name(modes, mode);
    stage->idle = (tunemul_idle)find_name(idles, idle);
    stage->independent_of_n = independent_of_n;
    return copy_name(backend, stage->backend);
}

static tunemul_status add_sample(json_t *json, int64_t max_batch, tm_curve *curve) {
    const int64_t previous = curve->count ? curve->samples[curve->count - 1].batch : 0;
    tm_sample *sample = tm_curve_add(curve);
    if (!sample) return TM_OUT_OF_MEMORY();
    json_int_t batch;
    double *us = sample->stage_us;
    UNPACK("a sample", json, "{sI s[FFF!] sF}", "batch", &batch, "stage_us", &us[0], &us[1], &us[2],
           "noise", &sample->noise);
    sample->batch = batch;
    if (batch <= previous || batch > max_batch)
        return TM_FAIL(TUNEMUL_DAMAGED, "%s: batch %" PRId64 " is out of order", curve->name,
                       sample->batch);
    const double values[] = {us[0], us[1], us[2], sample->noise};
    for (size_t i = 0; i < TM_COUNT(values); i++)
        if (values[i] < 0 || values[i] > 1e15)
            return TM_FAIL(TUNEMUL_DAMAGED,
                           "%s: at batch %" PRId64 ", %g cannot be a time or noise", curve->name,
                           sample->batch, values[i]);
    return TUNEMUL_OK;
}

static tunemul_status add_curve(json_t *json, tm_timings *timings) {
    tm_curve *curve = tm_timings_add(timings);
    if (!curve) return TM_OUT_OF_MEMORY();
    const char *name, *device = "";
    json_t *stages[TUNEMUL_STAGES], *samples;
    int rejected;
    UNPACK("a strategy", json, "{ss s?s s[ooo!] sb so}", "name", &name, "device", &device, "stages",
           &stages[0], &stages[1], &stages[2], "rejected", &rejected, "samples", &samples);
    UNPACK("a strategy's samples", samples, "[]");
    curve->rejected = rejected;
    snprintf(curve->device, sizeof curve->device, "%s", device);
    tm_keep_printable(curve->device);
    TM_TRY(copy_name(name, curve->name));
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++)
        TM_TRY(stage_from_json(stages[stage], &curve->stages[stage]));
    for (size_t i = 0; i < json_array_size(samples) && !rejected; i++)
        TM_TRY(add_sample(json_array_get(samples, i), timings->max_batch, curve));
    return TUNEMUL_OK;
}

tunemul_status tm_shape_from_json(json_t *json, tunemul_shape *shape) {
    const char *name = json_string_value(json_object_get(json, "type"));
    const json_t *n = json_object_get(json, "n"), *k = json_object_get(json, "k");
    if (!name || !json_is_integer(n) || !json_is_integer(k))
        return TM_FAIL(TUNEMUL_DAMAGED, "a shape needs a type, and whole numbers for n and k");
    const tm_type *type;
    if (tm_type_parse(name, &type) != TUNEMUL_OK) return TUNEMUL_UNSUPPORTED;
    *shape = (tunemul_shape){type->id, json_integer_value(n), json_integer_value(k)};
    return tm_shape_check(*shape) == TUNEMUL_OK ? TUNEMUL_OK : TUNEMUL_DAMAGED;
}

tunemul_status tm_timings_from_json(json_t *json, tm_timings *timings) {
    *timings = (tm_timings){0};
    TM_TRY(tm_shape_from_json(json, &timings->shape));
    const char *effort;
    json_int_t max_batch;
    json_t *curves;
    UNPACK("a shape", json, "{ss sI so}", "effort", &effort, "max_batch", &max_batch, "strategies",
           &curves);
    UNPACK("a shape's strategies", curves, "[]");
    if (tm_effort_parse(effort, &timings->effort) != TUNEMUL_OK) return TUNEMUL_DAMAGED;
    timings->max_batch = max_batch;
    if (max_batch < 1 || max_batch > TM_MAX_BATCH)
        return TM_FAIL(TUNEMUL_DAMAGED, "max_batch cannot be %" PRId64, timings->max_batch);
    for (size_t i = 0; i < json_array_size(curves); i++)
        TM_TRY(add_curve(json_array_get(curves, i), timings));
    return TUNEMUL_OK;
}
