#include "profiler/rounds.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "measure/timer.h"

enum { PLANNED_ROUNDS = 5, FEWEST_ROUNDS = 3, MOST_SIZINGS = 7 };
enum { TRIAL_BATCH = 32 };

// Seconds. A turn is cut to a limit between the last two, or to a quarter of that if it is light.
static const double shortest_turn = 5e-3, lowest_limit = 0.04, highest_limit = 0.12;
static const double optional_share = 0.3; // of a round
static const char out_of_time[] = "the time ran out";

typedef struct entry {
    tm_case *item;
    void *job;            // NULL unless it takes turns
    double seconds, cost; // of its latest turn: the work's, and with all around that
} entry;

typedef struct schedule {
    entry *entries;
    size_t count;
    int64_t passes;
    double end;
    const tm_watch *watch;
    double slowest_start; // of a case so far, which compiling can make long
    bool with_optional;   // in this round
    bool is_over;
} schedule;

static bool is_optional(const tm_case *item) { return item->priority == TM_OPTIONAL; }
static bool is_heavy(const tm_case *item) {
    return item->work.batch > TM_EXPERT_BATCH ||
           (item->work.kind == TM_WORK_EXPERTS && item->work.batch > 1);
}
static double weight_of(const tm_case *item) { return is_heavy(item) ? 1 : 0.25; }

// What `n` stays a multiple of, or 0 if it is fixed.
static int64_t step_of(const tm_work *work) {
    if (work->kind == TM_WORK_ATTENTION) return 256;
    return work->kind == TM_WORK_MATMUL || work->kind == TM_WORK_EXPERTS ? 64 : 0;
}

static void release(entry *entry) {
    if (entry->job) entry->item->engine->release(entry->job);
    entry->job = NULL;
}

static void drop(entry *entry, const char *reason) {
    tm_rate_miss(&entry->item->rate, reason);
    release(entry);
}

static tunemul_status take_turn(entry *entry) {
    const double start = tm_now();
    TM_TRY(entry->item->engine->run(entry->job, &entry->seconds));
    entry->cost = tm_now() - start;
    return TUNEMUL_OK;
}

static tunemul_status try_size(entry *entry, bool is_first, double end) {
    tm_probe_engine *engine = entry->item->engine;
    release(entry);
    TM_TRY(engine->prepare(engine, &entry->item->work, &entry->job));
    TM_TRY(take_turn(entry));
    if (!is_first && !engine->compiles) return TUNEMUL_OK;
    if (tm_now() + entry->cost > end) return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", out_of_time);
    return take_turn(entry);
}

// Where to start, since one device can be a thousand times slower than another.
static tm_work smallest_of(tm_work work) {
    if (step_of(&work) > 0) work.n = tm_min(work.n, step_of(&work));
    // These are large whatever their `n`.
    if (work.kind != TM_WORK_MATMUL && work.batch == TM_PROMPT_BATCH) work.batch = TRIAL_BATCH;
    work.repeats = 1;
    return work;
}

// Towards the whole batch, then the whole `n`, and then as many repeats as can be timed well.
static bool grow(const entry *entry, const tm_work *whole, double limit) {
    tm_work *work = &entry->item->work;
    const double seconds = fmax(entry->seconds, 1e-9);
    const double turn = fmax(shortest_turn, entry->item->engine->shortest_turn);
    if (work->batch < whole->batch) {
        if (seconds > limit / 2) return false;
        work->batch = whole->batch;
        return true;
    }
    if (work->n < whole->n) {
        const double fitting = (double)work->n * limit / seconds;
        if (fitting < 1.3 * (double)work->n) return false;
        const int64_t before = work->n, step = step_of(work);
        work->n = fitting > 0.8 * (double)whole->n ? whole->n : (int64_t)fitting / step * step;
        return work->n > before;
    }
    if (seconds > turn / 2 || work->repeats == TM_MOST_REPEATS) return false;
    work->repeats = (int64_t)fmin(TM_MOST_REPEATS, ceil((double)work->repeats * turn / seconds));
    return true;
}

static tunemul_status find_size(entry *entry, double limit, double end) {
    tm_work *work = &entry->item->work;
    const tm_work whole = *work;
    *work = smallest_of(whole);
    for (int sizing = 1;; sizing++) {
        const int64_t wanted = work->repeats;
        const tunemul_status status = try_size(entry, sizing == 1, end);
        if (status != TUNEMUL_OK) {
            release(entry);
            *work = whole;
            return status;
        }
        if (sizing == MOST_SIZINGS || work->repeats < wanted || !grow(entry, &whole, limit))
            return TUNEMUL_OK;
    }
}

// Optional cases may miss every other round.
static double round_seconds(const schedule *schedule, double optional_rounds) {
    double seconds = 0;
    for (const entry *entry = schedule->entries; entry < schedule->entries + schedule->count;
         entry++)
        if (entry->job) seconds += entry->cost * (is_optional(entry->item) ? optional_rounds : 1);
    return seconds;
}

static bool is_waiting(const entry *entry) {
    return !entry->job && entry->item->rate.missing[0] == '\0';
}

// Its share of what the cases before it have left of a round. Sizing takes about one round more.
static double turn_limit(const schedule *schedule, const tm_case *item) {
    double weights[2] = {0, 0};
    for (const entry *entry = schedule->entries; entry < schedule->entries + schedule->count;
         entry++)
        if (is_waiting(entry)) weights[is_optional(entry->item)] += weight_of(entry->item);
    double round =
        (schedule->end - tm_now()) / (double)(tm_min(schedule->passes, PLANNED_ROUNDS) + 1);
    if (!is_optional(item) && weights[true] > 0) round *= 1 - optional_share;
    const double share = (round - round_seconds(schedule, 0.5)) / weights[is_optional(item)];
    return weight_of(item) *
           fmin(fmax(is_optional(item) ? 2 * share : share, lowest_limit), highest_limit);
}

static tunemul_status admit(schedule *schedule, entry *entry) {
    TM_TRY(tm_watch_go_on(schedule->watch));
    const int64_t rounds =
        tm_min(schedule->passes, is_optional(entry->item) ? PLANNED_ROUNDS : FEWEST_ROUNDS);
    // Compiling cannot be stopped, and the next kernel may take longer than any so far.
    const bool is_wary = entry->item->engine->compiles && entry->item->priority != TM_ESSENTIAL;
    const double start = tm_now(), starting = (is_wary ? 3 : 1) * schedule->slowest_start;
    if (start + starting + (double)rounds * round_seconds(schedule, 0.6) > schedule->end)
        drop(entry, out_of_time);
    else if (find_size(entry, turn_limit(schedule, entry->item), schedule->end) != TUNEMUL_OK)
        drop(entry, tunemul_last_error());
    schedule->slowest_start = fmax(schedule->slowest_start, tm_now() - start);
    return TUNEMUL_OK;
}

// Of each priority the light ones come first, which leave most of their share to the heavy ones.
static tunemul_status admit_all(schedule *schedule) {
    for (int group = 0; group < 2 * (TM_OPTIONAL + 1); group++)
        for (entry *entry = schedule->entries; entry < schedule->entries + schedule->count; entry++)
            if (is_waiting(entry) &&
                2 * (int)entry->item->priority + is_heavy(entry->item) == group)
                TM_TRY(admit(schedule, entry));
    return TUNEMUL_OK;
}

static tunemul_status time_case(tm_timer *timer, size_t index, double *seconds) {
    schedule *schedule = timer->user;
    if (index == 0) {
        const double all_rounds =
            (double)(timer->rounds - timer->round) * round_seconds(schedule, 1);
        schedule->with_optional = timer->round % 2 == 0 || tm_now() + all_rounds < schedule->end;
    }
    entry *entry = &schedule->entries[index];
    if (schedule->is_over || !entry->job || (is_optional(entry->item) && !schedule->with_optional))
        return TUNEMUL_OK;
    TM_TRY(tm_watch_go_on(schedule->watch));
    // In the first round a shorter case may still fit, and it would otherwise have no rate at all.
    if (tm_now() + entry->cost > schedule->end) schedule->is_over = timer->round > 0;
    else if (take_turn(entry) == TUNEMUL_OK) *seconds = entry->seconds;
    else drop(entry, tunemul_last_error());
    return TUNEMUL_OK;
}

// Threads that the scheduler has put on one core wait for each other at every barrier, and one tick
// of that doubles a short turn. Returns how many turns are left.
static size_t drop_stalled_turns(double *seconds, size_t count) {
    static const double stalled = 1.8; // times the fastest
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) least = fmin(least, seconds[i]);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) kept += seconds[i] <= stalled * least;
    if (kept < 2) return count; // one fast turn may as well be the odd one
    kept = 0;
    for (size_t i = 0; i < count; i++)
        if (seconds[i] <= stalled * least) seconds[kept++] = seconds[i];
    return kept;
}

static void set_rate(const tm_timer *timer, size_t index, entry *entry) {
    double *values;
    size_t count = tm_timer_values(timer, index, 0, &values);
    count = drop_stalled_turns(values, count);
    for (size_t i = 0; i < count; i++) values[i] = tm_work_rate(&entry->item->work, values[i]);
    if (count > 0) tm_rate_set(&entry->item->rate, values, count);
    else tm_rate_miss(&entry->item->rate, out_of_time);
}

tunemul_status tm_measure_cases(tm_case *cases, size_t count, int64_t passes, double end,
                                const tm_watch *watch) {
    schedule schedule = {.entries = calloc(count + 1, sizeof(entry)),
                         .count = count,
                         .passes = passes,
                         .end = end,
                         .watch = watch};
    if (!schedule.entries) return TM_OUT_OF_MEMORY();
    for (size_t i = 0; i < count; i++) schedule.entries[i].item = &cases[i];
    // All go in order, since a case that followed itself would find its weights in the cache.
    tm_timer timer = {.contenders = count,
                      .turn = time_case,
                      .user = &schedule,
                      .rounds = passes,
                      .leaders = count};
    tunemul_status status = admit_all(&schedule);
    if (status == TUNEMUL_OK) status = tm_timer_run(&timer);
    for (size_t i = 0; i < count; i++) {
        if (schedule.entries[i].job) set_rate(&timer, i, &schedule.entries[i]);
        release(&schedule.entries[i]);
    }
    tm_timer_free(&timer);
    free(schedule.entries);
    return status;
}
