// Each entrant is checked, timed on a slice of the shape, and judged against the default.
#include "tune/race.h"

#include <inttypes.h>
#include <math.h>

#include "backends/reference.h"
#include "base/clock.h"
#include "base/size.h"
#include "machine/waiting.h"
#include "measure/timer.h"

enum {
    ATTENTION_HEADS = 8,
    // For each thread, a slice has enough columns for any blocking to keep its shape, and at small
    // batches enough weights for the start and the end not to show.
    SLICE_COLUMNS = 256,
    SLICE_WEIGHTS = 4 << 20,
    // A GPU needs far more to fill it, and to dwarf the time of starting it.
    GPU_SLICE_WEIGHTS = 32 << 20,
    CHECKED_ROWS = 6,
    CHECKED_COLUMNS = 16,
    MOST_REPEATS = 32,
};

static const double shortest_turn = 5e-4;
static const double unknown_noise = 0.25; // of fewer than three passes
static const double harmless_waiting = 0.1;

// A turn's figures. The first are each stage's share of the total.
enum {
    TOTAL = TUNEMUL_STAGES, // seconds for the whole shape
    SLICE_SECONDS,
    FIGURES
};

typedef struct track {
    const tm_race *race;
    tunemul_product whole, slice, gpu_slice;
    tm_entrant *entrants;
    size_t count;
    tm_timer timer; // its warm-up is the checked run
} track;

tunemul_product tm_measured_product(tunemul_shape shape, int64_t batch) {
    tunemul_product product = tm_shape_product(shape, batch);
    if (shape.n == 0 || shape.k == 0) {
        product.batches[0] = product.w_batches[0] = ATTENTION_HEADS;
        product.w_strides.batch[0] = product.n * product.w_strides.row;
        product.x_strides.batch[0] = product.m * product.x_strides.row;
        product.y_strides.batch[0] = product.m * product.y_strides.row;
    }
    return product;
}

static tunemul_product choose_slice(const track *track) {
    const tm_race *race = track->race;
    tunemul_shape shape = race->shape;
    if (shape.n == 0 || shape.k == 0) return track->whole;
    const int64_t columns =
        tm_max(SLICE_COLUMNS, SLICE_WEIGHTS / shape.k / tm_ceil_div(race->batch, 16));
    shape.n = tm_min(shape.n,
                     tm_round_up(columns, SLICE_COLUMNS) * race->threads->team * race->slice_scale);
    const tunemul_product slice = tm_shape_product(shape, race->batch);
    for (size_t i = 0; i < track->count; i++)
        if (!tm_strategy_accepts(track->entrants[i].strategy, &slice, NULL)) return track->whole;
    return slice;
}

static bool is_on_gpu(const tm_strategy *strategy) {
    return strategy->device && !strategy->device->is_cpu;
}

static tunemul_product choose_gpu_slice(const track *track) {
    tunemul_shape shape = track->race->shape;
    bool needed = false;
    for (size_t i = 0; i < track->count; i++) needed |= is_on_gpu(track->entrants[i].strategy);
    if (!needed || track->slice.n == track->whole.n) return track->slice;
    shape.n =
        tm_clamp(tm_round_up(GPU_SLICE_WEIGHTS / shape.k, SLICE_COLUMNS), track->slice.n, shape.n);
    return tm_shape_product(shape, track->race->batch);
}

static void reject(track *track, size_t index) {
    const tm_race *race = track->race;
    tm_log(race->logger, TUNEMUL_LOG_WARNING,
           "%s is not used for %s %" PRId64 "x%" PRId64 ": at batch %" PRId64 ", %s",
           track->entrants[index].strategy->name, tunemul_type_name(race->shape.type),
           race->shape.n, race->shape.k, race->batch, tunemul_last_error());
    track->entrants[index].rejected = true;
    track->timer.retired[index] = true;
}

static tunemul_status check_result(const tunemul_product *product) {
    const double error = tm_relative_error(product, CHECKED_ROWS, CHECKED_COLUMNS);
    // A handful of outputs can be small by chance, which inflates a relative error.
    const int64_t outputs = tm_min(product->m, CHECKED_ROWS) * tm_min(product->n, CHECKED_COLUMNS);
    const double limit = tm_error_limit(tm_type_find(product->type)) * (outputs < 8 ? 25 : 1);
    if (error <= limit) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "its result was wrong, with a relative error of %.2g", error);
}

// A driver may compile at any new size, so a device's checked run comes after one that is not
// timed. What that took beyond the second was compiling.
static tunemul_status run_checked(const track *track, const tm_strategy *strategy,
                                  tunemul_product *slice, double stages[TUNEMUL_STAGES]) {
    const tm_race *race = track->race;
    double first[TUNEMUL_STAGES] = {0};
    if (strategy->device)
        TM_TRY(tm_workload_time(race->workload, slice, strategy, race->threads, 1, first));
    // All ones are a NaN, which shows an output that was never written.
    memset(slice->y, 0xff, (size_t)(slice->batches[0] * slice->m * slice->y_strides.row));
    TM_TRY(tm_workload_time(race->workload, slice, strategy, race->threads, 1, stages));
    if (race->compile_seconds)
        *race->compile_seconds += fmax(0, tm_stages_total(first) - tm_stages_total(stages));
    return TUNEMUL_OK;
}

static tunemul_status take_turn(tm_timer *timer, size_t index, double *figures) {
    track *track = timer->user;
    const tm_race *race = track->race;
    const tm_strategy *strategy = track->entrants[index].strategy;
    tunemul_product *slice = is_on_gpu(strategy) ? &track->gpu_slice : &track->slice;
    TM_TRY(race->go_on(race->user));

    const bool checked = timer->round == 0;
    const double repeats =
        fmin(MOST_REPEATS, ceil(shortest_turn / tm_timer_best(timer, index, SLICE_SECONDS)));
    double stages[TUNEMUL_STAGES] = {0};
    tunemul_status status = checked ? run_checked(track, strategy, slice, stages)
                                    : tm_workload_time(race->workload, slice, strategy,
                                                       race->threads, (int64_t)repeats, stages);
    if (status == TUNEMUL_UNSUPPORTED || (status == TUNEMUL_FAILED && strategy->device)) {
        tm_entrant *entrant = &track->entrants[index]; // its device has said why
        entrant->rejected = true;
        entrant->withdrew = status == TUNEMUL_UNSUPPORTED;
        entrant->barred = !entrant->withdrew;
        timer->retired[index] = true;
        return TUNEMUL_OK;
    }
    if (status == TUNEMUL_OK && checked) status = check_result(slice);
    if (status == TUNEMUL_FAILED) reject(track, index);
    if (status != TUNEMUL_OK) return status == TUNEMUL_FAILED ? TUNEMUL_OK : status;

    figures[SLICE_SECONDS] = tm_stages_total(stages);
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++) {
        stages[stage] /= (double)slice->batches[0];
        if (!strategy->stages[stage].independent_of_n)
            stages[stage] *= (double)track->whole.n / (double)slice->n;
    }
    figures[TOTAL] = fmax(tm_stages_total(stages), 1e-9);
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++)
        figures[stage] = stages[stage] / figures[TOTAL];
    return TUNEMUL_OK;
}

// The one that the others are compared with, which therefore runs every pass.
static size_t pacemaker(const track *track) {
    size_t index = 0;
    while (index < track->count && track->entrants[index].rejected) index++;
    return index;
}

// Noise only ever adds time, so a best run that is far behind marks a loser after few passes.
static void drop_losers(track *track, int64_t passes_run) {
    tm_timer *timer = &track->timer;
    const double behind = passes_run >= 4 ? 1.2 : passes_run >= 2 ? 1.5 : 4;
    double best[TM_NEEDS_RESIDENCE + 1] = {INFINITY, INFINITY, INFINITY};
    for (size_t i = 0; i < track->count; i++)
        for (tm_need need = tm_strategy_need(track->entrants[i].strategy);
             need <= TM_NEEDS_RESIDENCE && !timer->retired[i]; need++)
            best[need] = fmin(best[need], tm_timer_best(timer, i, TOTAL));
    for (size_t i = pacemaker(track) + 1; i < track->count; i++) {
        // A first run can be slow only for being the first; where that is cheap, it gets another.
        const bool judged =
            passes_run > 0 || tm_timer_best(timer, i, SLICE_SECONDS) > 20 * shortest_turn;
        timer->retired[i] |=
            judged && tm_timer_best(timer, i, TOTAL) >
                          behind * best[tm_strategy_need(track->entrants[i].strategy)];
    }
}

static bool after_pass(tm_timer *timer) {
    track *track = timer->user;
    const tm_race *race = track->race;
    const int64_t passes_run = timer->round - timer->warm_ups;
    if (passes_run == race->passes) return false;
    const double compiling = race->compile_seconds ? *race->compile_seconds : 0;
    if (passes_run >= TM_FEWEST_PAIRS && tm_now() - compiling > race->hurry_after) return false;
    drop_losers(track, passes_run);
    return true;
}

static tm_sample summarize(const track *track, size_t index, size_t pace) {
    const tm_timer *timer = &track->timer;
    const tm_ratio speedup = tm_timer_speedup(timer, index, pace, TOTAL);
    tm_sample sample = {.batch = track->race->batch,
                        .noise = speedup.pairs >= TM_FEWEST_PAIRS || index == pace ? speedup.error
                                                                                   : unknown_noise};
    double ratio = 1 / speedup.median;
    // The few passes of one that left early may be those in which the pacemaker stalled.
    if (timer->retired[index])
        ratio = fmax(ratio, tm_timer_best(timer, index, TOTAL) / tm_timer_best(timer, pace, TOTAL));
    const double total = tm_timer_median(timer, pace, TOTAL) * ratio;

    double shares[TUNEMUL_STAGES], all_shares = 0;
    for (size_t stage = 0; stage < TUNEMUL_STAGES; stage++)
        all_shares += shares[stage] = fmax(0, tm_timer_median(timer, index, stage));
    for (int stage = 0; stage < TUNEMUL_STAGES && all_shares > 0; stage++)
        sample.stage_us[stage] = 1e6 * total * shares[stage] / all_shares;
    return sample;
}

// A thread that is kept waiting holds up its whole team, for seconds on end and so in every pass
// alike. The scatter does not show that, so the share of the time that was lost counts as noise.
// It can also make one strategy seem ten times as fast as another. The CPU's own, and any on fewer
// threads, are never that far ahead, so they are all given the default's time.
static void allow_for_waiting(const track *track, size_t pace, double share) {
    const tm_entrant *usual = &track->entrants[pace];
    for (size_t i = pace + 1; i < track->count && share > harmless_waiting; i++) {
        tm_entrant *entrant = &track->entrants[i];
        if (entrant->rejected) continue;
        const tm_strategy *strategy = entrant->strategy;
        const bool was_spared = strategy->threads < usual->strategy->threads;
        const double usual_us = tm_stages_total(usual->sample.stage_us);
        const double own_us = fmax(1e-3, tm_stages_total(entrant->sample.stage_us));
        const bool is_level = !strategy->device && (was_spared || !strategy->registered);
        for (int stage = 0; stage < TUNEMUL_STAGES && is_level; stage++)
            entrant->sample.stage_us[stage] *= usual_us / own_us;
        const double doubt_us = usual_us * fmin(share, was_spared ? 0.49 : 0.3);
        entrant->sample.noise =
            fmax(entrant->sample.noise, doubt_us / (is_level ? usual_us : own_us));
    }
}

// If the device ran nothing, or was lost, the fault may be its own and may pass.
static void excuse_barred(const track *track) {
    bool ran = false, lost = false;
    for (const tm_entrant *each = track->entrants; each < track->entrants + track->count; each++) {
        ran |= each->strategy->device && !each->rejected;
        lost |= each->withdrew;
    }
    for (size_t i = 0; i < track->count && (lost || !ran); i++)
        track->entrants[i].withdrew |= track->entrants[i].barred;
}

static tunemul_status run_passes(track *track) {
    const tm_race *race = track->race;
    // The larger one first, so that the buffers do not move afterwards.
    TM_TRY(tm_workload_attach(race->workload, &track->gpu_slice));
    TM_TRY(tm_workload_attach(race->workload, &track->slice));
    const double start = tm_now(), waited = tm_seconds_waited(race->threads->team);
    TM_TRY(tm_timer_run(&track->timer));
    excuse_barred(track);
    const size_t pace = pacemaker(track);
    for (size_t i = pace; i < track->count; i++)
        if (!track->entrants[i].rejected) track->entrants[i].sample = summarize(track, i, pace);
    allow_for_waiting(track, pace,
                      (tm_seconds_waited(race->threads->team) - waited) / (tm_now() - start));
    return TUNEMUL_OK;
}

tunemul_status tm_run_race(const tm_race *race, tm_entrant *entrants, size_t count) {
    track track = {.race = race,
                   .whole = tm_measured_product(race->shape, race->batch),
                   .entrants = entrants,
                   .count = count,
                   .timer = {.contenders = count,
                             .figures = FIGURES,
                             .turn = take_turn,
                             .after_round = after_pass,
                             .user = &track,
                             .warm_ups = 1,
                             .rounds = race->passes}};
    track.slice = choose_slice(&track);
    track.gpu_slice = choose_gpu_slice(&track);
    const tunemul_status status = run_passes(&track);
    tm_timer_free(&track.timer);
    return status;
}
