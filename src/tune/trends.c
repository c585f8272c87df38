#include "tune/trends.h"

#include <math.h>

// Below the first the leader waits for memory, and below the second a device waits for its weights,
// so trends there say nothing of larger batches.
enum { FIRST_TELLING_BATCH = 8, FIRST_TELLING_DEVICE_BATCH = 32 };

static bool is_rival(const tm_curve *curve, const tm_curve *other) {
    if (!other->strategy) return other->device[0] == '\0';
    return tm_strategy_need(other->strategy) <= tm_strategy_need(curve->strategy);
}

// The least time of the curve and its rivals at one of its batches.
static double best_us(const tm_timings *timings, const tm_curve *curve, size_t sample) {
    const int64_t batch = curve->samples[sample].batch;
    double best = INFINITY;
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *other = &timings->curves[i];
        for (size_t j = 0; j < other->count && is_rival(curve, other); j++)
            if (other->samples[j].batch == batch)
                best = fmin(best, tm_stages_total(other->samples[j].stage_us));
    }
    return best;
}

static bool stays_behind(const tm_timings *timings, const tm_curve *curve, size_t sample,
                         double behind) {
    const int64_t batch = curve->samples[sample].batch;
    const double own = tm_stages_total(curve->samples[sample].stage_us);
    const double own_before = tm_stages_total(curve->samples[sample - 1].stage_us);
    const double best = best_us(timings, curve, sample);
    const double best_before = best_us(timings, curve, sample - 1);
    if (own < behind * best) return false;
    // A device's fixed cost can hide any speed, so it goes by what the added rows cost.
    if (curve->strategy->device)
        return batch >= FIRST_TELLING_DEVICE_BATCH &&
               own - own_before >= behind * fmax(best - best_before, best / 4);
    // A fixed cost's share halves with each doubling, so a lag heads for twice itself less the one
    // before.
    return batch >= FIRST_TELLING_BATCH && 2 * own / best - own_before / best_before >= behind;
}

bool tm_is_hopeless(const tm_timings *timings, const tm_curve *curve, double behind) {
    return curve->count >= 3 && stays_behind(timings, curve, curve->count - 2, behind) &&
           stays_behind(timings, curve, curve->count - 1, behind);
}
