#include "tune/timings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

tunemul_status tm_shape_check(tunemul_shape shape) {
    if (shape.n == 0 && shape.k == 0)
        return TM_FAIL(TUNEMUL_INVALID, "only one side of a shape may be 0, the one that grows");
    const tunemul_product product = tm_shape_product(shape, TM_MAX_BATCH);
    return tm_product_check(&product);
}

tunemul_product tm_shape_product(tunemul_shape shape, int64_t batch) {
    return tunemul_dense_product(shape.type, batch, shape.n ? shape.n : TM_GROWING_LENGTH,
                                 shape.k ? shape.k : TM_GROWING_LENGTH, NULL, NULL, NULL);
}

tm_sample *tm_curve_add(tm_curve *curve) {
    tm_sample *samples = tm_grow(curve->samples, curve->count, sizeof *samples);
    if (!samples) return NULL;
    curve->samples = samples;
    return &samples[curve->count++];
}

tm_curve *tm_timings_add(tm_timings *timings) {
    tm_curve *curves = tm_grow(timings->curves, timings->count, sizeof *curves);
    if (!curves) return NULL;
    timings->curves = curves;
    return &curves[timings->count++];
}

tm_curve *tm_timings_curve(const tm_timings *timings, const tm_strategy *strategy) {
    for (size_t i = 0; strategy && i < timings->count; i++)
        if (timings->curves[i].strategy == strategy) return &timings->curves[i];
    return NULL;
}

void tm_timings_free(tm_timings *timings) {
    for (size_t i = 0; i < timings->count; i++) free(timings->curves[i].samples);
    free(timings->curves);
    timings->curves = NULL;
    timings->count = 0;
}

// A strategy that had all the threads gets all of the new count. False for one that had fewer,
// since how it fares against the new count is unknown.
static bool adapt_curve(tm_curve *curve, int measured_threads, int threads) {
    char *ending = strrchr(curve->name, '/'), all[TM_NAME_BYTES];
    if (curve->device[0] || !ending || !tm_matches("/t[0-9]*", ending)) return true;
    snprintf(all, sizeof all, "/t%d", measured_threads);
    if (strcmp(ending, all) != 0) return false;
    snprintf(ending, sizeof curve->name - (size_t)(ending - curve->name), "/t%d", threads);
    // The least that it could now take, so that no device wins by our guess.
    const double scale = fmin(1, (double)measured_threads / threads);
    for (size_t i = 0; i < curve->count; i++)
        for (int stage = 0; stage < TUNEMUL_STAGES; stage++)
            curve->samples[i].stage_us[stage] *= scale;
    return true;
}

void tm_timings_adapt(tm_timings *timings, int measured_threads, int threads) {
    if (measured_threads == threads) return;
    timings->other_threads = measured_threads;
    size_t kept = 0;
    for (size_t i = 0; i < timings->count; i++) {
        if (adapt_curve(&timings->curves[i], measured_threads, threads))
            timings->curves[kept++] = timings->curves[i];
        else free(timings->curves[i].samples);
    }
    timings->count = kept;
}

tm_timings *tm_timings_find(const tm_timings_list *list, tunemul_shape shape) {
    for (size_t i = 0; i < list->count; i++)
        if (tm_same_shape(list->items[i].shape, shape)) return &list->items[i];
    return NULL;
}

tunemul_status tm_timings_put_at(tm_timings_list *list, size_t index, tm_timings *timings) {
    if (index == list->count) {
        tm_timings *items = tm_grow(list->items, list->count, sizeof *items);
        if (!items) return TM_OUT_OF_MEMORY();
        list->items = items;
        list->count++;
    }
    tm_timings_free(&list->items[index]);
    list->items[index] = *timings;
    *timings = (tm_timings){0};
    return TUNEMUL_OK;
}

void tm_timings_list_free(tm_timings_list *list) {
    for (size_t i = 0; i < list->count; i++) tm_timings_free(&list->items[i]);
    free(list->items);
    *list = (tm_timings_list){0};
}

int tm_differing_stage(const tm_stage a[TUNEMUL_STAGES], const tm_stage b[TUNEMUL_STAGES]) {
    for (int i = 0; i < TUNEMUL_STAGES; i++) {
        if (a[i].mode != b[i].mode) return i;
        if (a[i].mode == TUNEMUL_ABSENT) continue;
        if (a[i].idle != b[i].idle || a[i].independent_of_n != b[i].independent_of_n ||
            strcmp(a[i].backend, b[i].backend) != 0)
            return i;
    }
    return -1;
}

void tm_timings_bind(tm_timings_list *list, const tm_strategies *strategies) {
    for (size_t i = 0; i < list->count; i++) {
        for (size_t j = 0; j < list->items[i].count; j++) {
            tm_curve *curve = &list->items[i].curves[j];
            const tm_strategy *named =
                tm_strategies_find(strategies, list->items[i].shape.type, curve->name);
            const bool same = named && tm_differing_stage(named->stages, curve->stages) < 0 &&
                              strcmp(tm_strategy_device(named), curve->device) == 0;
            curve->strategy = same ? named : NULL;
        }
    }
}

static double sample_noise_us(const tm_sample *sample) {
    return sample->noise * tm_stages_total(sample->stage_us);
}

tm_estimate tm_curve_estimate(const tm_curve *curve, int64_t batch) {
    static const tm_sample origin;
    size_t upper = curve->count > 1;
    while (upper + 1 < curve->count && curve->samples[upper].batch < batch) upper++;
    const tm_sample *high = &curve->samples[upper], *low = upper ? high - 1 : &origin;
    const double along = (double)(batch - low->batch) / (double)(high->batch - low->batch);
    tm_estimate estimate = {
        .noise_us = hypot((1 - along) * sample_noise_us(low), along * sample_noise_us(high))};
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++) {
        estimate.stage_us[stage] =
            fmax(0, (1 - along) * low->stage_us[stage] + along * high->stage_us[stage]);
        estimate.total_us += estimate.stage_us[stage];
    }
    return estimate;
}
