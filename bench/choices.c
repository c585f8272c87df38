// Usage: bench_choices MODEL, after `tunemul tune MODEL`.
// How good the store's choices are on whole shapes, at batches that were not measured, and what a
// selection costs.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/context.h"
#include "base/clock.h"
#include "base/statistics.h"
#include "model/model.h"
#include "tune/race.h"

enum { MOST_SHAPES = 64, MOST_ENTRANTS = 64, PASSES = 11, WHOLE_SHAPE = 1 << 16 };
enum { SELECTIONS = 1 << 20, SELECTION_ROUNDS = 11 };

static const int64_t batches[] = {3, 6, 12, 24, 48, 100, 300};
static const double hopeless = 3; // a stored time over the choice's that is not worth a rerun

static void check(tunemul_status status) {
    if (status == TUNEMUL_OK) return;
    fprintf(stderr, "%s\n", tunemul_last_error());
    exit(EXIT_FAILURE);
}

static tunemul_status go_on(void *user) {
    (void)user;
    return TUNEMUL_OK;
}

// The choice's time over the best strategy's.
static double regret(const tunemul_context *context, tm_race *race) {
    const tm_tuner *tuner = &context->tuner;
    const tm_strategy *choice = tm_select(&tuner->selector, race->shape, race->batch);
    tm_entrant entrants[MOST_ENTRANTS] = {{.strategy = choice}};
    size_t count = 1;
    double chosen_us[TUNEMUL_STAGES];
    check(tunemul_estimate(context, race->shape, race->batch, NULL, chosen_us));
    for (size_t i = 0; i < tuner->strategies.count && count < MOST_ENTRANTS; i++) {
        const tm_strategy *other = tuner->strategies.items[i];
        tm_estimate estimate;
        if (other != choice &&
            tm_selector_estimate(&tuner->selector, race->shape, race->batch, other, &estimate) &&
            estimate.total_us < hopeless * tm_stages_total(chosen_us))
            entrants[count++].strategy = other;
    }
    check(tm_run_race(race, entrants, count));
    double best = INFINITY;
    for (size_t i = 0; i < count; i++)
        best = fmin(best, tm_stages_total(entrants[i].sample.stage_us));
    return tm_stages_total(entrants[0].sample.stage_us) / best;
}

static double selection_nanoseconds(const tunemul_context *context, const tunemul_shape *shapes,
                                    size_t count) {
    double rounds[SELECTION_ROUNDS];
    for (int round = 0; round < SELECTION_ROUNDS; round++) {
        const double start = tm_now();
        for (size_t i = 0, shape = 0; i < SELECTIONS;
             i++, shape = shape + 1 < count ? shape + 1 : 0)
            if (!tunemul_select(context, shapes[shape], 1 + (int64_t)(i * 37 % 512)))
                check(TUNEMUL_FAILED);
        rounds[round] = 1e9 * (tm_now() - start) / SELECTIONS;
    }
    return tm_median(rounds, SELECTION_ROUNDS);
}

int main(int argc, char **argv) {
    if (argc != 2) check(TM_FAIL(TUNEMUL_INVALID, "usage: bench_choices MODEL"));
    tm_model model;
    tunemul_context *context;
    check(tm_model_open(argv[1], &model));
    check(tunemul_create(NULL, &context));
    tunemul_shape shapes[MOST_SHAPES];
    size_t count = 0;
    for (size_t i = 0; i < model.shape_count && count < MOST_SHAPES; i++)
        if (tm_shape_check(model.shapes[i].shape) == TUNEMUL_OK)
            shapes[count++] = model.shapes[i].shape;
    if (count == 0) check(TM_FAIL(TUNEMUL_INVALID, "the model has no shape to multiply"));
    printf("a selection takes %.0f ns\n", selection_nanoseconds(context, shapes, count));

    tm_workload workload = {.cache_bytes = context->tuner.machine.topology.cache_bytes};
    tm_race race = {.workload = &workload,
                    .threads = &context->tuner.threads,
                    .logger = &context->tuner.logger,
                    .passes = PASSES,
                    .slice_scale = WHOLE_SHAPE,
                    .hurry_after = INFINITY,
                    .go_on = go_on};
    puts("batch  the choice's time over the best: median and worst shape");
    for (size_t b = 0; b < TM_COUNT(batches); b++) {
        double regrets[MOST_SHAPES];
        race.batch = batches[b];
        for (size_t i = 0; i < count; i++) {
            race.shape = shapes[i];
            regrets[i] = regret(context, &race);
        }
        const double median = tm_median(regrets, count);
        printf("%5d  %.3f  %.3f\n", (int)race.batch, median, regrets[count - 1]);
    }
    tm_workload_free(&workload);
    tunemul_destroy(context);
    tm_model_free(&model);
    return EXIT_SUCCESS;
}
