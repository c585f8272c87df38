// The one way in which anything is timed against anything else. A machine's speed drifts by more
// than good choices differ, so contenders take short turns, round after round, and are compared by
// the median of their ratios within a round.
#pragma once

#include "base/status.h"

// Start from zero, set the fields above `round`, and call tm_timer_run.
typedef struct tm_timer {
    size_t contenders;
    size_t figures; // that a turn gives, such as a total and its parts; 0 means 1
    // Runs one contender once. Its figures start as NaN, and one that stays so is left out. Less is
    // better, as for a time. Any status but TUNEMUL_OK ends the run with that status.
    tunemul_status (*turn)(struct tm_timer *timer, size_t contender, double *figures);
    // May retire contenders, and returns false to end the run. May be NULL.
    bool (*after_round)(struct tm_timer *timer);
    void *user;
    int64_t warm_ups; // rounds that come first, and count only for a contender that had no others
    int64_t rounds;   // the most that follow them
    // Once `fewest_rounds` have counted, none starts that would end after this tm_now(). 0 for
    // never.
    double deadline;
    int64_t fewest_rounds;
    // So many contenders always go first and in order. The others go back and forth, so that none
    // always follows the same one.
    size_t leaders;

    int64_t round; // the one in progress or, between rounds, how many are over; with the warm-ups
    bool *retired; // for each contender. A callback sets it to end that one's turns
    double *record, *scratch;
} tm_timer;

// The timer needs freeing whatever the status. What was measured before a failure can be read.
tunemul_status tm_timer_run(tm_timer *timer);
void tm_timer_free(tm_timer *timer);

// A contender's figure in each round that counts, in memory that the next question overwrites.
size_t tm_timer_values(const tm_timer *timer, size_t contender, size_t figure, double **values);

// NaN if there is no value.
double tm_timer_median(const tm_timer *timer, size_t contender, size_t figure);

// The least, which may be a warm-up's. Infinite if there is no value.
double tm_timer_best(const tm_timer *timer, size_t contender, size_t figure);

// How many times faster one contender was than another. All but `pairs` are NaN if that is 0.
typedef struct tm_ratio {
    double median;
    double low, high; // a 90% confidence interval; with one pair, the median
    double error;     // the standard error, as a fraction
    size_t pairs;     // the rounds in which both ran
} tm_ratio;

tm_ratio tm_timer_speedup(const tm_timer *timer, size_t contender, size_t baseline, size_t figure);

// The verdicts need three pairs, a difference of 2%, and an interval that leaves out 1.
enum { TM_FEWEST_PAIRS = 3 };
bool tm_is_faster(tm_ratio speedup);
bool tm_is_slower(tm_ratio speedup);

// An `after_round` for a search in which contender 0 is the present choice, and figure 0 the time.
// It retires those that are unlikely to beat it, and ends the run once the outcome is plain.
bool tm_timer_drop_losers(tm_timer *timer);

// The outcome of such a search: the fastest of those that tm_is_faster than contender 0, else 0.
size_t tm_timer_winner(const tm_timer *timer);
