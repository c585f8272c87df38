#include "search/search.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "kernels/elementwise.h"
#include "machine/waiting.h"
#include "measure/timer.h"
#include "search/checks.h"

enum { STEPS = 1 + TM_CORE_SETTINGS, MOST_LAYERS = 4, FEWEST_ROUNDS = 5, MOST_ROUNDS = 200 };

static const double shortest_budget = 2; // seconds; making the layers takes half of that

typedef struct trial {
    double seconds; // that a race on it may take, at the normal effort
    tm_layer layers[MOST_LAYERS];
} trial;

#define DENSE(tokens)                                                                              \
    { TM_DENSE_LAYER, tokens }
#define EXPERTS(tokens)                                                                            \
    { TM_EXPERTS_LAYER, tokens }

// Each has layers on which its settings' values differ. An expert gets a quarter of the tokens.
static const trial trials[TM_TRIALS] = {
    [TM_GENERATION] = {0.5, {DENSE(1), EXPERTS(1)}},
    [TM_PROMPTS] = {1.2, {DENSE(512), EXPERTS(128)}},
    [TM_READING_WEIGHTS] = {0.6, {DENSE(1), EXPERTS(1), DENSE(4), EXPERTS(128)}},
    [TM_ALL_BATCHES] = {1.0, {DENSE(1), EXPERTS(1), DENSE(256), EXPERTS(128)}},
    [TM_SMALL_BATCHES] = {0.4, {DENSE(4), DENSE(8)}},
    [TM_DOT_CROSSOVER] = {0.5, {DENSE(11), DENSE(15), EXPERTS(48)}},
    [TM_FLOAT_CROSSOVER] = {0.5,
                            {{TM_FLOAT_LAYER, 14}, {TM_FLOAT_LAYER, 22}, {TM_FLOAT_LAYER, 30}}},
    [TM_TILE_CROSSOVER] = {0.8, {DENSE(40), DENSE(96)}},
    [TM_AMX_CROSSOVER] = {2.5, {DENSE(24), EXPERTS(192), DENSE(96), DENSE(512)}},
    [TM_LONG_CONTEXT] =
        {0.6, {{TM_LONG_ATTENTION, 1}, {TM_LONG_ATTENTION, 32}, {TM_LATENT_ATTENTION, 1}}},
    [TM_LATENT_CROSSOVER] = {0.6, {{TM_LATENT_ATTENTION, 128}, {TM_LATENT_ATTENTION, 176}}},
};

typedef struct search {
    const tm_tuner *tuner;
    const tunemul_tune_options *options;
    tm_layer_runner runner;
    double patience, deadline, done;

    // The race in progress. Its first table is the present one.
    const trial *trial;
    tm_core tables[TM_MOST_SETTING_VALUES + 1];
} search;

static size_t layer_count(const trial *trial) {
    size_t count = 0;
    while (count < MOST_LAYERS && trial->layers[count].kind) count++;
    return count;
}

// The first figure is the geometric mean of the others, which are the layers' seconds.
static tunemul_status take_turn(tm_timer *timer, size_t contender, double *figures) {
    search *search = timer->user;
    const tunemul_tune_options *options = search->options;
    if (options->progress && !options->progress(options->user, 0, 0, search->done))
        return TM_FAIL(TUNEMUL_INTERRUPTED, "tuning was interrupted");
    TM_TRY(tm_layer_runner_use(&search->runner, &search->tables[contender]));
    const size_t count = layer_count(search->trial);
    figures[0] = 1;
    for (size_t i = 0; i < count; i++) {
        const gg_tensor *result;
        TM_TRY(tm_run_layer(&search->runner, search->trial->layers[i], &figures[1 + i], &result));
        figures[0] *= pow(figures[1 + i], 1 / (double)count);
    }
    return TUNEMUL_OK;
}

// The gains are a few percent, so a contender stays for as long as it may have one.
static bool drop_losers(tm_timer *timer) {
    bool is_open = false;
    for (size_t i = 1; i < timer->contenders; i++) {
        const tm_ratio speedup = tm_timer_speedup(timer, i, 0, 0);
        timer->retired[i] |= speedup.pairs >= FEWEST_ROUNDS && speedup.high < 1.01;
        is_open |= !timer->retired[i];
    }
    return is_open;
}

typedef struct verdict {
    size_t winner;    // 0 if none gained by a margin over the noise and slowed no layer
    tm_ratio speedup; // of the second table
} verdict;

static bool slows_a_layer(const tm_timer *timer, size_t contender) {
    for (size_t figure = 1; figure < timer->figures; figure++)
        if (tm_is_slower(tm_timer_speedup(timer, contender, 0, figure))) return true;
    return false;
}

static tunemul_status race(search *search, const trial *trial, size_t count, bool drops,
                           verdict *verdict) {
    const int team = search->tuner->threads.team;
    const double start = tm_now(), waited_before = tm_seconds_waited(team);
    search->trial = trial;
    tm_timer timer = {.contenders = count,
                      .figures = 1 + layer_count(trial),
                      .turn = take_turn,
                      .after_round = drops ? drop_losers : NULL,
                      .user = search,
                      .rounds = MOST_ROUNDS,
                      .fewest_rounds = FEWEST_ROUNDS,
                      .deadline = start + search->patience * trial->seconds};
    const tunemul_status status = tm_timer_run(&timer);
    // A busy neighbour favours the same tables in every round, so what it took counts as error.
    double least = 1 + (tm_seconds_waited(team) - waited_before) / (tm_now() - start);
    *verdict = (struct verdict){0, tm_timer_speedup(&timer, 1, 0, 0)};
    for (size_t i = 1; i < count && status == TUNEMUL_OK; i++) {
        const tm_ratio speedup = tm_timer_speedup(&timer, i, 0, 0);
        if (!tm_is_faster(speedup) || speedup.median <= least || slows_a_layer(&timer, i)) continue;
        verdict->winner = i;
        least = speedup.median;
    }
    tm_timer_free(&timer);
    return status;
}

static tunemul_status check_second_table(search *search, const trial *trial, bool same_bits) {
    const tm_core *present = &search->tables[0], *other = &search->tables[1];
    for (size_t i = 0; i < layer_count(trial); i++)
        TM_TRY(tm_check_layer(&search->runner, trial->layers[i], present, other, same_bits));
    return same_bits ? TUNEMUL_OK : tm_check_prompt_kernels(&search->runner, other);
}

// The best of several may have been lucky, so it has to win again, alone.
static tunemul_status choose(search *search, const char *name, const trial *trial, size_t count,
                             bool same_bits) {
    verdict verdict;
    TM_TRY(race(search, trial, count, true, &verdict));
    if (verdict.winner == 0) return TUNEMUL_OK;
    search->tables[1] = search->tables[verdict.winner];
    const tunemul_status checked = check_second_table(search, trial, same_bits);
    if (checked == TUNEMUL_FAILED) {
        tm_log(&search->tuner->logger, TUNEMUL_LOG_WARNING, "another %s is not used: %s", name,
               tunemul_last_error());
        return TUNEMUL_OK;
    }
    TM_TRY(checked);
    TM_TRY(race(search, trial, 2, true, &verdict));
    tm_log(&search->tuner->logger, TUNEMUL_LOG_INFO,
           "another %s gave %.3f (%.3f to %.3f) and is %s", name, verdict.speedup.median,
           verdict.speedup.low, verdict.speedup.high, verdict.winner ? "taken" : "left");
    if (verdict.winner) search->tables[0] = search->tables[1];
    return TUNEMUL_OK;
}

// These two settings may pay only together, so each microarchitecture's pair is tried first.
static tunemul_status search_prefetching(search *search) {
    size_t count = 1;
    static const struct { int level, bytes; } ways[] = {{2, 0}, {1, 0}, {1, 2048}};
    for (size_t way = 0; way < TM_COUNT(ways); way++) {
        tm_core *other = &search->tables[count];
        *other = search->tables[0];
        other->prefetch_level = ways[way].level;
        other->stream_bytes = ways[way].bytes;
        count += !tm_same_settings(other, &search->tables[0]);
    }
    return choose(search, "way to prefetch", &trials[TM_READING_WEIGHTS], count, true);
}

static tunemul_status search_setting(search *search, const tm_core_setting *setting) {
    const tm_core *present = &search->tables[0];
    if (!tm_setting_matters(setting, present, search->tuner->machine.isa)) return TUNEMUL_OK;
    size_t count = 1;
    for (size_t i = 0; i < setting->value_count; i++) {
        search->tables[count] = *present;
        *tm_setting_in(&search->tables[count], setting) = setting->values[i];
        count += !tm_same_settings(&search->tables[count], present);
    }
    return choose(search, setting->name, &trials[setting->trial], count, !setting->is_crossover);
}

// Measures all the changes together, and drops them if they lose.
static tunemul_status confirm(search *search, tm_tuned_table *table) {
    table->prompt_speedup = table->generation_speedup = 1;
    const tm_core untuned = search->tables[0] = search->tuner->untuned_core;
    if (tm_same_settings(&table->core, &untuned)) return TUNEMUL_OK;
    search->tables[1] = table->core;
    verdict prompts, generation;
    TM_TRY(race(search, &trials[TM_PROMPTS], 2, false, &prompts));
    TM_TRY(race(search, &trials[TM_GENERATION], 2, false, &generation));
    if (tm_is_slower(prompts.speedup) || tm_is_slower(generation.speedup)) {
        table->core = untuned;
        return TUNEMUL_OK;
    }
    table->prompt_speedup = prompts.speedup.median;
    table->generation_speedup = generation.speedup.median;
    return TUNEMUL_OK;
}

static bool has_time(const search *search) { return tm_now() < search->deadline; }

// Goes on from where `table` stands. Even if it fails, that has every setting that has won.
static tunemul_status search_all(search *search, tm_tuned_table *table,
                                 tm_search_outcome *outcome) {
    const int team = search->tuner->threads.team;
    TM_TRY(tm_layer_runner_open(search->tuner, &search->runner));
    const double start = tm_now(), waited = tm_seconds_waited(team);
    search->tables[0] = table->core;
    do {
        search->done = (double)table->steps / (STEPS + 1);
        if (table->steps == 0) TM_TRY(search_prefetching(search));
        else if (table->steps < STEPS)
            TM_TRY(search_setting(search, &tm_core_settings[table->steps - 1]));
        table->core = search->tables[0];
    } while (++table->steps < STEPS && has_time(search));
    if (table->steps < STEPS) return TUNEMUL_OK;
    TM_TRY(confirm(search, table));
    table->is_complete = !tm_was_busy(tm_now() - start, tm_seconds_waited(team) - waited);
    table->steps = 0;
    *outcome = table->is_complete ? TM_SEARCH_DONE : TM_SEARCH_DISTURBED;
    return TUNEMUL_OK;
}

tunemul_status tm_tune_machine(tm_tuner *tuner, const tunemul_tune_options *options,
                               tm_search_outcome *outcome) {
    *outcome = TM_SEARCH_NEEDLESS;
    if (!tuner->untuned_core.name || !tm_op_kernels_for(tuner->machine.isa) ||
        !tm_backend_listed(options->backends, "cpu"))
        return TUNEMUL_OK;
    TM_TRY(tm_tuner_prepare_store(tuner));
    *outcome = TM_SEARCH_KNOWN;
    if (!options->force && tuner->table.is_complete && tuner->table.effort >= options->effort)
        return TUNEMUL_OK;

    *outcome = TM_SEARCH_CUT_SHORT;
    if (options->budget_seconds > 0 && options->budget_seconds < shortest_budget) return TUNEMUL_OK;
    search *search = calloc(1, sizeof *search);
    if (!search) return TM_OUT_OF_MEMORY();
    search->tuner = tuner;
    search->options = options;
    search->patience = options->effort == TUNEMUL_QUICK    ? 0.3
                       : options->effort == TUNEMUL_NORMAL ? 1
                                                           : 4;
    search->deadline = options->budget_seconds > 0 ? tm_now() + options->budget_seconds : INFINITY;
    tm_tuned_table table = tuner->table;
    if (options->force || table.is_complete)
        table = (tm_tuned_table){tuner->untuned_core, .prompt_speedup = 1, .generation_speedup = 1};
    table.effort = options->effort;
    const tunemul_status status = search_all(search, &table, outcome);
    tm_layer_runner_free(&search->runner);
    free(search);
    const bool is_of_use = status == TUNEMUL_OK || status == TUNEMUL_INTERRUPTED;
    if (is_of_use && (table.is_complete || !tuner->table.is_complete))
        TM_TRY(tm_tuner_keep_table(tuner, &table));
    return status;
}
