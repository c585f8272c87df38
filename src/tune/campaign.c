#include "tune/campaign.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "tune/race.h"
#include "tune/trends.h"

typedef struct effort {
    int64_t passes, slice_scale;
    double seconds;  // after which a race that has run three passes ends
    double hopeless; // how far behind a strategy must stay to miss the larger batches
} effort;

static const effort efforts[] = {{3, 1, 0, 1.3}, {11, 1, 0.15, 1.5}, {25, 4, INFINITY, 2.5}};

enum { USUAL_MAX_BATCH = 512 };

typedef struct campaign {
    tm_tuner *tuner;
    tunemul_tune_options options;
    const effort *effort;
    tm_workload workload;
    tm_entrant *entrants; // room for every strategy
    double deadline, race_seconds;
    bool out_of_time;
    size_t shape_count, shape_index;
    size_t declined; // shapes that no strategy accepts
    int64_t batch;
} campaign;

// The clock of time limits, which stands still while a device compiles.
static double tuning_time(const tm_tuner *tuner) { return tm_now() - tuner->compile_seconds; }

// 1, 2, 4 and so on, ending with the largest that was asked for. 0 after that.
static int64_t batch_after(const campaign *campaign, int64_t batch) {
    if (batch >= campaign->options.max_batch) return 0;
    int64_t power = 1;
    while (power <= batch) power *= 2;
    return tm_min(power, campaign->options.max_batch);
}

// Time grows with the batch, after a fixed cost for each.
static double shape_fraction(const campaign *campaign, int64_t batch) {
    const double last = (double)campaign->options.max_batch;
    return (log2((double)batch + 1) / log2(last + 1) + (double)batch / last) / 2;
}

static tunemul_status go_on(void *user) {
    campaign *campaign = user;
    const tunemul_tune_options *options = &campaign->options;
    const double done =
        ((double)campaign->shape_index + shape_fraction(campaign, campaign->batch / 2)) /
        (double)campaign->shape_count;
    if (options->progress &&
        !options->progress(options->user, campaign->shape_index, campaign->batch, done))
        return TM_FAIL(TUNEMUL_INTERRUPTED, "tuning was interrupted");
    campaign->out_of_time = tuning_time(campaign->tuner) > campaign->deadline;
    return campaign->out_of_time ? TUNEMUL_INTERRUPTED : TUNEMUL_OK;
}

static const tm_strategy *default_at(const campaign *campaign, tunemul_shape shape, int64_t batch) {
    const tunemul_product product = tm_shape_product(shape, batch);
    return tm_default_strategy(&campaign->tuner->strategies, &product, NULL);
}

// A default must be timed on both sides of every batch at which it is the baseline.
static bool is_baseline_from(const campaign *campaign, tunemul_shape shape,
                             const tm_strategy *strategy, int64_t batch) {
    for (int64_t other = tm_max(1, batch / 2); other <= TM_MAX_BATCH; other *= 2)
        if (default_at(campaign, shape, other) == strategy) return true;
    return false;
}

static bool is_wanted(const campaign *campaign, const tm_strategy *strategy) {
    const char *backends = campaign->options.backends;
    if (!backends) return !strategy->device || !strategy->device->on_request;
    return tm_backend_listed(backends, tm_strategy_backend(strategy));
}

static bool is_candidate(const campaign *campaign, tunemul_shape shape,
                         const tm_strategy *strategy) {
    const tm_strategy *usual = default_at(campaign, shape, 1);
    if (strategy->is_fallback && usual && usual->type != TM_ANY_TYPE) return false;
    if (!is_wanted(campaign, strategy)) return is_baseline_from(campaign, shape, strategy, 1);
    for (int64_t batch = 1; batch != 0; batch = batch_after(campaign, batch)) {
        const tunemul_product product = tm_measured_product(shape, batch);
        if (tm_strategy_accepts(strategy, &product, NULL)) return true;
    }
    return false;
}

static tunemul_status add_candidates(const campaign *campaign, tm_timings *timings) {
    const tm_strategies *strategies = &campaign->tuner->strategies;
    for (size_t i = 0; i < strategies->count; i++) {
        const tm_strategy *strategy = strategies->items[i];
        if (!is_candidate(campaign, timings->shape, strategy)) continue;
        tm_curve *curve = tm_timings_add(timings);
        if (!curve) return TM_OUT_OF_MEMORY();
        memcpy(curve->name, strategy->name, sizeof curve->name);
        memcpy(curve->stages, strategy->stages, sizeof curve->stages);
        snprintf(curve->device, sizeof curve->device, "%s", tm_strategy_device(strategy));
        curve->strategy = strategy;
    }
    return TUNEMUL_OK;
}

// As when a run that was limited to other backends went on to larger batches.
static bool missed_a_batch(const campaign *campaign, const tm_timings *timings,
                           const tm_curve *curve) {
    if (curve->rejected || tm_is_hopeless(timings, curve, campaign->effort->hopeless) ||
        !is_wanted(campaign, curve->strategy))
        return false;
    int64_t batch = curve->count ? curve->samples[curve->count - 1].batch : 0;
    while ((batch = batch_after(campaign, batch)) != 0 && batch <= timings->max_batch) {
        const tunemul_product product = tm_measured_product(timings->shape, batch);
        if (tm_strategy_accepts(curve->strategy, &product, NULL)) return true;
    }
    return false;
}

// Times compare only within one race, so a new candidate means measuring all of them again.
static bool can_continue(const campaign *campaign, const tm_timings *timings) {
    if (!timings || campaign->options.force || timings->effort < campaign->options.effort)
        return false;
    const tm_strategies *strategies = &campaign->tuner->strategies;
    for (size_t i = 0; i < strategies->count; i++) {
        const tm_curve *curve = tm_timings_curve(timings, strategies->items[i]);
        if (curve ? missed_a_batch(campaign, timings, curve)
                  : is_candidate(campaign, timings->shape, strategies->items[i]))
            return false;
    }
    return true;
}

static size_t choose_entrants(campaign *campaign, const tm_timings *timings) {
    const tunemul_product product = tm_measured_product(timings->shape, campaign->batch);
    const tm_strategy *usual = default_at(campaign, timings->shape, campaign->batch);
    tm_entrant *entrants = campaign->entrants;
    size_t count = 0;
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        const tm_strategy *strategy = curve->strategy;
        if (!strategy || curve->rejected || tm_timings_curve(timings, strategy) != curve ||
            !tm_strategy_accepts(strategy, &product, NULL))
            continue;
        const bool left_out = !is_wanted(campaign, strategy) ||
                              tm_is_hopeless(timings, curve, campaign->effort->hopeless);
        if (left_out && !is_baseline_from(campaign, timings->shape, strategy, campaign->batch))
            continue;
        const size_t place = strategy == usual ? 0 : count;
        entrants[count++] = entrants[0];
        entrants[place] = (tm_entrant){.strategy = strategy};
    }
    return count;
}

static tunemul_status measure_batch(campaign *campaign, tm_timings *timings, double hurry_after) {
    tm_tuner *tuner = campaign->tuner;
    const tm_race race = {
        .workload = &campaign->workload,
        .threads = &tuner->threads,
        .logger = &tuner->logger,
        .shape = timings->shape,
        .batch = campaign->batch,
        .passes = campaign->options.passes,
        .slice_scale = campaign->effort->slice_scale,
        .hurry_after = fmin(hurry_after, tuning_time(campaign->tuner) + campaign->race_seconds),
        .compile_seconds = &tuner->compile_seconds,
        .go_on = go_on,
        .user = campaign};
    const size_t count = choose_entrants(campaign, timings);
    if (count > 0) TM_TRY(tm_run_race(&race, campaign->entrants, count));
    timings->max_batch = campaign->batch;
    for (size_t i = 0; i < count; i++) {
        if (campaign->entrants[i].withdrew) continue; // a later run measures what it missed
        tm_curve *curve = tm_timings_curve(timings, campaign->entrants[i].strategy);
        tm_sample *sample = tm_curve_add(curve);
        if (!sample) return TM_OUT_OF_MEMORY();
        *sample = campaign->entrants[i].sample;
        curve->rejected = campaign->entrants[i].rejected;
        if (curve->rejected) curve->count = 0;
    }
    return TUNEMUL_OK;
}

static tunemul_status measure_batches(campaign *campaign, tm_timings *timings) {
    const double start = tuning_time(campaign->tuner);
    const double share =
        (campaign->deadline - start) / (double)(campaign->shape_count - campaign->shape_index);
    while ((campaign->batch = batch_after(campaign, timings->max_batch)) != 0)
        TM_TRY(measure_batch(campaign, timings,
                             start + share * shape_fraction(campaign, campaign->batch)));
    return TUNEMUL_OK;
}

// As when a device that lacks the type is the only backend. Fails if that leaves nothing to tune.
static tunemul_status pass_over(campaign *campaign, tunemul_shape shape) {
    tm_set_error("no strategy of the enabled backends accepts %s %" PRId64 "x%" PRId64,
                 tunemul_type_name(shape.type), shape.n, shape.k);
    if (++campaign->declined == campaign->shape_count) return TUNEMUL_UNSUPPORTED;
    tm_log(&campaign->tuner->logger, TUNEMUL_LOG_WARNING, "%s", tunemul_last_error());
    return TUNEMUL_OK;
}

static tunemul_status tune_shape(campaign *campaign, tunemul_shape shape) {
    tm_tuner *tuner = campaign->tuner;
    tm_timings *known = tm_timings_find(&tuner->timings, shape);
    tm_timings fresh = {.shape = shape, .effort = campaign->options.effort};
    tm_timings *timings = can_continue(campaign, known) ? known : &fresh;
    const int64_t had = timings->max_batch;
    tunemul_status status = timings == &fresh ? add_candidates(campaign, &fresh) : TUNEMUL_OK;
    if (status == TUNEMUL_OK && timings->count == 0) return pass_over(campaign, shape);
    if (status == TUNEMUL_OK) status = measure_batches(campaign, timings);

    // A run that was cut short does not replace one that got further.
    const bool keep =
        timings->max_batch > had &&
        (status == TUNEMUL_OK ||
         (status == TUNEMUL_INTERRUPTED && (!known || timings->max_batch >= known->max_batch)));
    tunemul_status saved = TUNEMUL_OK;
    if (keep) {
        tm_log(&tuner->logger, TUNEMUL_LOG_INFO,
               "measured %s %" PRId64 "x%" PRId64 " up to batch %" PRId64,
               tunemul_type_name(shape.type), shape.n, shape.k, timings->max_batch);
        if (tuner->store[0] != '\0')
            saved = tm_store_save(tuner->store, tuner->fingerprint, timings, known);
        const size_t place = known ? (size_t)(known - tuner->timings.items) : tuner->timings.count;
        if (timings == &fresh && tm_timings_put_at(&tuner->timings, place, &fresh) != TUNEMUL_OK)
            saved = TUNEMUL_NO_MEMORY;
    }
    tm_timings_free(&fresh);
    return saved == TUNEMUL_OK ? status : saved;
}

tunemul_status tm_tune(tm_tuner *tuner, const tunemul_shape *shapes, size_t count,
                       const tunemul_tune_options *options) {
    TM_TRY(tm_tuner_prepare_store(tuner));
    campaign campaign = {.tuner = tuner,
                         .options = *options,
                         .effort = &efforts[options->effort - TUNEMUL_QUICK],
                         .workload = {.cache_bytes = tuner->machine.topology.cache_bytes},
                         .entrants = calloc(tuner->strategies.count, sizeof(tm_entrant)),
                         .deadline = options->budget_seconds > 0
                                         ? tuning_time(tuner) + options->budget_seconds
                                         : INFINITY,
                         .shape_count = count};
    if (!campaign.entrants) return TM_OUT_OF_MEMORY();
    if (options->max_batch == 0) campaign.options.max_batch = USUAL_MAX_BATCH;
    campaign.race_seconds = options->passes == 0 ? campaign.effort->seconds : INFINITY;
    if (options->passes == 0) campaign.options.passes = campaign.effort->passes;

    tunemul_status status = TUNEMUL_OK;
    for (; campaign.shape_index < count && status == TUNEMUL_OK; campaign.shape_index++)
        status = tune_shape(&campaign, shapes[campaign.shape_index]);
    free(campaign.entrants);
    tm_workload_free(&campaign.workload);
    TM_TRY(tm_tuner_refresh(tuner));
    return status == TUNEMUL_INTERRUPTED && campaign.out_of_time ? TUNEMUL_OK : status;
}
