#include "tune/selector.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"

// Every batch up to here gets its own decision; larger ones are decided in steps of 1/32.
enum { EVERY_BATCH_UP_TO = 128 };

// A win must exceed this many standard errors, and this share of the default's time.
static const double noise_margin = 2, smallest_win = 0.02;

typedef struct chooser {
    const tm_strategies *strategies;
    const char *backends;
    tm_need most_need;
    const tm_timings *timings; // may be NULL
    tunemul_shape shape;
} chooser;

// A strategy that was dropped as a clear loser is not extrapolated.
static bool covers(const tm_timings *timings, const tm_curve *curve, int64_t batch) {
    if (!curve || !curve->strategy || curve->count == 0) return false;
    const int64_t last = curve->samples[curve->count - 1].batch;
    if (curve->count == 1) return batch == last;
    return batch <= last || last == timings->max_batch;
}

static const tm_strategy *untuned_choice(const chooser *chooser, int64_t batch) {
    const tunemul_product product = tm_shape_product(chooser->shape, batch);
    return tm_default_strategy(chooser->strategies, &product, chooser->backends);
}

typedef struct pick {
    const tm_strategy *strategy;
    tm_estimate estimate;
} pick;

// The fastest of those with at least so many threads that beat the baseline by a margin, else that.
static pick improve(const chooser *chooser, int64_t batch, pick baseline, int fewest_threads) {
    const tm_timings *timings = chooser->timings;
    const tunemul_product product = tm_shape_product(chooser->shape, batch);
    pick best = baseline;
    double fastest = baseline.estimate.total_us * (1 - smallest_win);
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        if (!covers(timings, curve, batch) ||
            tm_strategy_need(curve->strategy) > chooser->most_need ||
            (!curve->strategy->device && curve->strategy->threads < fewest_threads))
            continue;
        const tm_estimate estimate = tm_curve_estimate(curve, batch);
        const double margin = noise_margin * hypot(estimate.noise_us, baseline.estimate.noise_us);
        if (estimate.total_us < fastest &&
            estimate.total_us + margin < baseline.estimate.total_us &&
            tm_backend_listed(chooser->backends, tm_strategy_backend(curve->strategy)) &&
            tm_strategy_accepts(curve->strategy, &product, NULL)) {
            fastest = estimate.total_us;
            best = (pick){curve->strategy, estimate};
        }
    }
    return best;
}

static const tm_strategy *tuned_choice(const chooser *chooser, int64_t batch) {
    const tm_timings *timings = chooser->timings;
    // Anything beats a wrong default, or none.
    pick choice = {untuned_choice(chooser, batch), {.total_us = INFINITY}};
    const tm_curve *usual = tm_timings_curve(timings, choice.strategy);
    if (covers(timings, usual, batch)) choice.estimate = tm_curve_estimate(usual, batch);
    else if (choice.strategy && (!usual || !usual->rejected)) return choice.strategy;
    // Leaving threads idle costs much if it is a mistake, so it must clearly beat all that do not.
    choice = improve(chooser, batch, choice, choice.strategy ? choice.strategy->threads : 0);
    return improve(chooser, batch, choice, 0).strategy;
}

// Past twice the largest measured batch, slopes say little. The last choice then stands for as
// long as the default that it beat does.
static const tm_strategy *choose(const chooser *chooser, int64_t batch) {
    const int64_t horizon = chooser->timings ? 2 * chooser->timings->max_batch : 0;
    if (batch <= horizon) return tuned_choice(chooser, batch);
    const tm_strategy *usual = untuned_choice(chooser, batch);
    if (horizon > 0 && usual == untuned_choice(chooser, horizon))
        return tuned_choice(chooser, horizon);
    return usual;
}

static tm_choices *slot_of(const tm_selector *selector, tunemul_shape shape) {
    tm_random hash = {(uint64_t)shape.n * 0x9e3779b97f4a7c15U + (uint64_t)shape.k * 64 +
                      (uint64_t)shape.type};
    for (uint64_t index = tm_random_bits(&hash);; index++) {
        tm_choices *slot = &selector->slots[index & (selector->slot_count - 1)];
        if (!slot->ranges || tm_same_shape(slot->shape, shape)) return slot;
    }
}

// Stops at every power of two, since those are the batches that were measured.
static int64_t next_batch(int64_t batch) {
    int64_t step = 1;
    while (batch >= EVERY_BATCH_UP_TO && step * 64 <= batch) step *= 2;
    return batch + step;
}

static tunemul_status add_choices(tm_selector *selector, const chooser *chooser) {
    tm_choices *slot = slot_of(selector, chooser->shape);
    *slot = (tm_choices){.shape = chooser->shape, .timings = chooser->timings};
    const int64_t measured = chooser->timings ? chooser->timings->max_batch : 0;
    const int64_t last = tm_max(EVERY_BATCH_UP_TO, 2 * measured);
    for (int64_t batch = 1; batch <= last; batch = next_batch(batch)) {
        const tm_strategy *strategy = choose(chooser, batch);
        if (slot->count == 0 || slot->ranges[slot->count - 1].strategy != strategy) {
            tm_range *ranges = tm_grow(slot->ranges, slot->count, sizeof *ranges);
            if (!ranges) return TM_OUT_OF_MEMORY();
            slot->ranges = ranges;
            if (slot->count > 0) ranges[slot->count - 1].up_to = batch - 1;
            ranges[slot->count++] = (tm_range){INT64_MAX, strategy};
        }
    }
    return TUNEMUL_OK;
}

static tunemul_status build(tm_selector *selector, const tm_strategies *strategies,
                            const tm_timings_list *list, const char *backends, tm_need need) {
    tm_selector_free(selector);
    size_t types = 0, slot_count = 1;
    while (tm_all_types[types]) types++;
    while (slot_count < 2 * (types + list->count)) slot_count *= 2;
    selector->slots = calloc(slot_count, sizeof *selector->slots);
    if (!selector->slots) return TM_OUT_OF_MEMORY();
    selector->slot_count = slot_count;

    tunemul_status status = TUNEMUL_OK;
    for (size_t i = 0; i < types && status == TUNEMUL_OK; i++)
        status = add_choices(
            selector, &(chooser){strategies, backends, need, NULL, {tm_all_types[i]->id, 0, 0}});
    for (size_t i = 0; i < list->count && status == TUNEMUL_OK; i++) {
        const tm_timings *timings = &list->items[i];
        bool usable = false;
        for (size_t j = 0; j < timings->count; j++) usable |= timings->curves[j].strategy != NULL;
        if (usable)
            status = add_choices(selector,
                                 &(chooser){strategies, backends, need, timings, timings->shape});
    }
    if (status != TUNEMUL_OK) tm_selector_free(selector);
    return status;
}

tunemul_status tm_selector_build(tm_selector *selector, const tm_strategies *strategies,
                                 const tm_timings_list *list, const char *backends) {
    return build(selector, strategies, list, backends, TM_NEEDS_DEVICE);
}

tunemul_status tm_selector_build_resident(tm_selector *selector, const tm_strategies *strategies,
                                          const tm_timings_list *list) {
    return build(selector, strategies, list, NULL, TM_NEEDS_RESIDENCE);
}

void tm_selector_free(tm_selector *selector) {
    for (size_t i = 0; i < selector->slot_count; i++) free(selector->slots[i].ranges);
    free(selector->slots);
    *selector = (tm_selector){0};
}

const tm_choices *tm_selector_find(const tm_selector *selector, tunemul_shape shape) {
    const tunemul_shape matches[] = {
        shape, {shape.type, 0, shape.k}, {shape.type, shape.n, 0}, {shape.type, 0, 0}};
    for (size_t i = 0; i < TM_COUNT(matches) && selector->slot_count > 0; i++) {
        const tm_choices *slot = slot_of(selector, matches[i]);
        if (slot->ranges) return slot;
    }
    return NULL;
}

const tm_strategy *tm_select(const tm_selector *selector, tunemul_shape shape, int64_t batch) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    if (!choices) return NULL;
    const tm_range *range = choices->ranges;
    while (range->up_to < batch) range++;
    return range->strategy;
}

int64_t tm_selector_streaming_batch(const tm_selector *selector, tunemul_shape shape) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    const int64_t measured = choices && choices->timings ? choices->timings->max_batch : 0;
    int64_t found = 0;
    for (int64_t from = 1, i = 0; from <= measured; i++) {
        const tm_range *range = &choices->ranges[i];
        if (!range->strategy || !range->strategy->device) found = 0;
        else if (found == 0) found = from;
        from = tm_add(range->up_to, 1);
    }
    return found;
}

bool tm_selector_estimate(const tm_selector *selector, tunemul_shape shape, int64_t batch,
                          const tm_strategy *strategy, tm_estimate *estimate) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    const tm_curve *curve =
        choices && choices->timings ? tm_timings_curve(choices->timings, strategy) : NULL;
    if (!curve || curve->count == 0) return false;
    *estimate = tm_curve_estimate(curve, batch);
    const tunemul_product asked = tm_shape_product(shape, batch);
    const tunemul_product measured = tm_shape_product(choices->shape, batch);
    estimate->total_us = 0;
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++) {
        double *us = &estimate->stage_us[stage];
        *us *= (double)asked.k / (double)measured.k;
        if (!strategy->stages[stage].independent_of_n) *us *= (double)asked.n / (double)measured.n;
        estimate->total_us += *us;
    }
    return true;
}

double tm_selector_best_us(const tm_selector *selector, tunemul_shape shape, int64_t batch,
                           const char *backend, tm_need need) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    const tm_timings *timings = choices ? choices->timings : NULL;
    double best = NAN;
    for (size_t i = 0; timings && i < timings->count; i++) {
        const tm_strategy *strategy = timings->curves[i].strategy;
        tm_estimate estimate;
        if (covers(timings, &timings->curves[i], batch) && tm_strategy_need(strategy) == need &&
            strcmp(tm_strategy_backend(strategy), backend) == 0 &&
            tm_selector_estimate(selector, shape, batch, strategy, &estimate))
            best = fmin(best, estimate.total_us);
    }
    return best;
}
