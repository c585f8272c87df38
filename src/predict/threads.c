#include "predict/threads.h"

#include <math.h>

#include "base/size.h"
#include "base/text.h"
#include "predict/points.h"

// A thread that gains less is better left to the rest of the machine.
static const double close_enough = 0.97;

static double speed_at(const tm_neighbours *near) {
    return near->above.x > 0 ? tm_on_line(near->below, near->above, near->x) : near->below.y;
}

// One case was measured on other counts too. NULL if there is none.
static const tm_device_rate *compared_case(tm_rates rates, bool batched) {
    for (size_t i = 0; i < rates.device->rate_count; i++) {
        const tm_device_rate *rate = &rates.device->rates[i];
        if (rate->threads > 0 && rate->threads != rates.threads && (rate->batch > 1) == batched &&
            tm_rate_is_known(&rate->gflops))
            return rate;
    }
    return NULL;
}

static bool is_case(const tm_device_rate *rate, const tm_device_rate *wanted) {
    return wanted && rate->batch == wanted->batch && rate->threads > 0 &&
           tm_rate_is_known(&rate->gflops) && tm_strcasecmp(rate->type, wanted->type) == 0 &&
           tm_strcasecmp(rate->operation, wanted->operation) == 0;
}

static double speed_on(tm_rates rates, const tm_device_rate *compared, int64_t threads) {
    tm_neighbours near = {.x = (double)threads};
    for (size_t i = 0; i < rates.device->rate_count; i++) {
        const tm_device_rate *rate = &rates.device->rates[i];
        if (is_case(rate, compared))
            tm_offer(&near, (tm_point){(double)rate->threads, rate->gflops.median});
    }
    return speed_at(&near);
}

double tm_thread_gain(tm_rates rates, int64_t threads, bool batched) {
    if (threads == rates.threads || rates.threads < 1) return 1;
    const tm_device_rate *compared = compared_case(rates, batched);
    if (!compared) return fmin(1, (double)threads / (double)rates.threads);
    return speed_on(rates, compared, threads) / speed_on(rates, compared, rates.threads);
}

int64_t tm_best_threads(tm_rates rates, bool batched) {
    const tm_device_rate *compared = compared_case(rates, batched), *all = rates.device->rates;
    double fastest = 0;
    for (size_t i = 0; i < rates.device->rate_count; i++)
        if (is_case(&all[i], compared)) fastest = fmax(fastest, all[i].gflops.median);
    int64_t fewest = compared ? INT64_MAX : tm_max(rates.threads, 1);
    for (size_t i = 0; i < rates.device->rate_count; i++)
        if (is_case(&all[i], compared) && all[i].gflops.median >= close_enough * fastest)
            fewest = tm_min(fewest, all[i].threads);
    return fewest;
}

bool tm_compares_threads(tm_rates rates) {
    return compared_case(rates, false) && compared_case(rates, true);
}

int64_t tm_most_threads(tm_rates rates) {
    int64_t most = tm_max(rates.threads, 1);
    for (size_t i = 0; i < rates.device->rate_count; i++)
        most = tm_max(most, rates.device->rates[i].threads);
    return most;
}

double tm_read_bandwidth(const tm_profile_memory *memory, int64_t threads) {
    tm_neighbours near = {.x = (double)threads};
    for (size_t i = 0; i < memory->read_count; i++) {
        const tm_read *read = &memory->reads[i];
        if (tm_rate_is_known(&read->gbps))
            tm_offer(&near, (tm_point){(double)read->threads, read->gbps.median});
    }
    const double gbps = speed_at(&near);
    return 1e9 * (gbps > 0 ? gbps : memory->read_gbps.median);
}
