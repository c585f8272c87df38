#include "measure/timer.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/statistics.h"

static const double smallest_win = 1.02;

static size_t all_rounds(const tm_timer *timer) {
    return (size_t)(timer->warm_ups + timer->rounds);
}

static double *figures_of(const tm_timer *timer, size_t contender, size_t round) {
    return timer->record + (contender * all_rounds(timer) + round) * timer->figures;
}

static tunemul_status make_room(tm_timer *timer) {
    if (timer->figures == 0) timer->figures = 1;
    const size_t values = timer->contenders * timer->figures * all_rounds(timer);
    timer->record = calloc(timer->contenders * timer->figures + 1,
                           (all_rounds(timer) + 1) * sizeof *timer->record);
    timer->scratch = calloc(all_rounds(timer) + 1, sizeof *timer->scratch);
    timer->retired = calloc(timer->contenders + 1, sizeof *timer->retired);
    if (!timer->record || !timer->scratch || !timer->retired) {
        tm_timer_free(timer);
        return TM_OUT_OF_MEMORY();
    }
    for (size_t i = 0; i < values; i++) timer->record[i] = NAN;
    return TUNEMUL_OK;
}

static tunemul_status play_round(tm_timer *timer) {
    for (size_t place = 0; place < timer->contenders; place++) {
        const bool backwards = timer->round % 2 && place >= timer->leaders;
        const size_t contender =
            backwards ? timer->contenders - 1 - (place - timer->leaders) : place;
        if (!timer->retired[contender])
            TM_TRY(
                timer->turn(timer, contender, figures_of(timer, contender, (size_t)timer->round)));
    }
    return TUNEMUL_OK;
}

tunemul_status tm_timer_run(tm_timer *timer) {
    TM_TRY(make_room(timer));
    for (timer->round = 0; (size_t)timer->round < all_rounds(timer);) {
        const double start = tm_now();
        TM_TRY(play_round(timer));
        timer->round++;
        if (timer->after_round && !timer->after_round(timer)) break;
        const double now = tm_now();
        if (timer->deadline > 0 && timer->round >= timer->warm_ups + timer->fewest_rounds &&
            now + (now - start) > timer->deadline)
            break;
    }
    return TUNEMUL_OK;
}

void tm_timer_free(tm_timer *timer) {
    free(timer->record);
    free(timer->scratch);
    free(timer->retired);
    timer->record = timer->scratch = NULL;
    timer->retired = NULL;
}

// Fills the scratch with a contender's figures or, given a baseline, the logarithms of its
// speed-ups.
static size_t collect(const tm_timer *timer, size_t contender, const size_t *baseline,
                      size_t figure, size_t first_round) {
    size_t count = 0;
    for (size_t round = first_round; timer->record && round < all_rounds(timer); round++) {
        double value = figures_of(timer, contender, round)[figure];
        if (baseline) value = log(figures_of(timer, *baseline, round)[figure] / value);
        if (!isnan(value)) timer->scratch[count++] = value;
    }
    return count;
}

static size_t collect_counted(const tm_timer *timer, size_t contender, const size_t *baseline,
                              size_t figure) {
    const size_t count = collect(timer, contender, baseline, figure, (size_t)timer->warm_ups);
    return count > 0 ? count : collect(timer, contender, baseline, figure, 0);
}

size_t tm_timer_values(const tm_timer *timer, size_t contender, size_t figure, double **values) {
    *values = timer->scratch;
    return collect_counted(timer, contender, NULL, figure);
}

double tm_timer_median(const tm_timer *timer, size_t contender, size_t figure) {
    const size_t count = collect_counted(timer, contender, NULL, figure);
    return count > 0 ? tm_median(timer->scratch, count) : NAN;
}

double tm_timer_best(const tm_timer *timer, size_t contender, size_t figure) {
    double best = INFINITY;
    for (size_t i = collect(timer, contender, NULL, figure, 0); i-- > 0;)
        best = fmin(best, timer->scratch[i]);
    return best;
}

// Student's t for a two-sided interval of 90%.
static double t_value(size_t degrees_of_freedom) {
    static const double first[] = {0, 6.314, 2.920, 2.353, 2.132};
    return degrees_of_freedom < TM_COUNT(first) ? first[degrees_of_freedom]
                                                : 1.645 + 1.8 / (double)degrees_of_freedom;
}

// Tukey and McLaughlin's standard error: the `wild` values at each end count as their neighbours,
// so that one stall does not hide a steady difference.
static double standard_error(double *sorted, size_t count, size_t wild) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += sorted[i] = fmin(fmax(sorted[i], sorted[wild]), sorted[count - 1 - wild]);
    for (size_t i = 0; i < count; i++) squares += pow(sorted[i] - sum / (double)count, 2);
    const double kept = (double)(count - 2 * wild);
    return kept > 1 ? sqrt(squares / (kept * (kept - 1))) : 0;
}

tm_ratio tm_timer_speedup(const tm_timer *timer, size_t contender, size_t baseline, size_t figure) {
    const size_t pairs = collect_counted(timer, contender, &baseline, figure), wild = pairs / 5;
    if (pairs == 0) return (tm_ratio){NAN, NAN, NAN, NAN, 0};
    const double middle = tm_median(timer->scratch, pairs);
    const double error = standard_error(timer->scratch, pairs, wild);
    const double reach = t_value(pairs - 2 * wild - 1) * error;
    return (tm_ratio){exp(middle), exp(middle - reach), exp(middle + reach), error, pairs};
}

bool tm_is_faster(tm_ratio speedup) {
    return speedup.pairs >= TM_FEWEST_PAIRS && speedup.median >= smallest_win && speedup.low > 1;
}

bool tm_is_slower(tm_ratio speedup) {
    return speedup.pairs >= TM_FEWEST_PAIRS && speedup.median <= 1 / smallest_win &&
           speedup.high < 1;
}

// Heuristic: the fewer the pairs, the further behind it must be.
static bool is_loser(tm_ratio speedup) {
    if (speedup.pairs < TM_FEWEST_PAIRS) return speedup.median < (speedup.pairs < 2 ? 0.8 : 0.99);
    return speedup.median < 1 || speedup.high < smallest_win;
}

bool tm_timer_drop_losers(tm_timer *timer) {
    if (timer->round <= timer->warm_ups) return true;
    bool is_open = false;
    for (size_t i = 1; i < timer->contenders; i++) {
        const tm_ratio speedup = tm_timer_speedup(timer, i, 0, 0);
        timer->retired[i] |= is_loser(speedup);
        // Asking after every round gives luck many chances, so a win must last one round more.
        is_open |=
            !timer->retired[i] && !(tm_is_faster(speedup) && speedup.pairs > TM_FEWEST_PAIRS);
    }
    return is_open;
}

size_t tm_timer_winner(const tm_timer *timer) {
    size_t winner = 0;
    double most = 1;
    for (size_t i = 1; i < timer->contenders; i++) {
        const tm_ratio speedup = tm_timer_speedup(timer, i, 0, 0);
        if (!tm_is_faster(speedup) || timer->retired[i] || speedup.median <= most) continue;
        winner = i;
        most = speedup.median;
    }
    return winner;
}
