#include "cli/options/choices.h"

#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "tune/store_format.h"

enum { UNTUNED_LAST_BATCH = 512 };

typedef struct choice {
    const tm_strategy *chosen, *untuned;
    double chosen_us, untuned_us; // NaN if not measured
} choice;

static const tm_timings *timings_of(const tm_tuner *tuner, tunemul_shape shape) {
    const tm_choices *choices = tm_selector_find(&tuner->selector, shape);
    return choices ? choices->timings : NULL;
}

int64_t cli_measured_batch(const tm_tuner *tuner, tunemul_shape shape) {
    const tm_timings *timings = timings_of(tuner, shape);
    return timings ? timings->max_batch : 0;
}

static double estimate_us(const tm_tuner *tuner, tunemul_shape shape, int64_t batch,
                          const tm_strategy *strategy) {
    tm_estimate estimate;
    return tm_selector_estimate(&tuner->selector, shape, batch, strategy, &estimate)
               ? estimate.total_us
               : NAN;
}

static choice choice_at(const tm_tuner *tuner, tunemul_shape shape, int64_t batch) {
    const tunemul_product product = tm_shape_product(shape, batch);
    const tm_strategy *chosen = tm_select(&tuner->selector, shape, batch);
    const tm_strategy *untuned = tm_default_strategy(&tuner->strategies, &product, NULL);
    return (choice){chosen, untuned, estimate_us(tuner, shape, batch, chosen),
                    estimate_us(tuner, shape, batch, untuned)};
}

static json_t *name_of(const tm_strategy *strategy) {
    return cli_string(strategy ? strategy->name : NULL);
}

static bool has_times(const tm_timings *timings, bool on_device) {
    for (size_t i = 0; timings && i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        if (curve->strategy && (curve->strategy->device != NULL) == on_device && curve->count > 0)
            return true;
    }
    return false;
}

static json_t *describe_backends(const tm_tuner *tuner, tunemul_shape shape, int64_t batch) {
    json_t *best = json_object();
    for (size_t i = 0; i < tuner->strategies.count; i++) {
        const char *backend = tm_strategy_backend(tuner->strategies.items[i]);
        const tm_need need = tm_strategy_need(tuner->strategies.items[i]);
        char key[2 * TM_NAME_BYTES];
        snprintf(key, sizeof key, "%s%s", backend, need == TM_NEEDS_RESIDENCE ? "/resident" : "");
        if (json_object_get(best, key)) continue;
        json_object_set_new(
            best, key,
            cli_number(tm_selector_best_us(&tuner->selector, shape, batch, backend, need)));
    }
    return best;
}

static json_t *describe_batch(const tm_tuner *tuner, tunemul_shape shape, int64_t batch) {
    const choice choice = choice_at(tuner, shape, batch);
    json_t *object = json_pack("{sI so so so so so}", "batch", (json_int_t)batch, "strategy",
                               name_of(choice.chosen), "estimated_us", cli_number(choice.chosen_us),
                               "default_strategy", name_of(choice.untuned), "default_us",
                               cli_number(choice.untuned_us), "speedup",
                               cli_number(choice.untuned_us / choice.chosen_us));
    if (!has_times(timings_of(tuner, shape), true)) return object;
    const tunemul_product product = tm_shape_product(shape, batch);
    const tm_strategy *resident = tm_tuner_resident_strategy(tuner, &product, NULL);
    if (!resident) resident = choice.chosen;
    json_object_set_new(object, "resident_strategy", name_of(resident));
    json_object_set_new(object, "resident_us",
                        cli_number(estimate_us(tuner, shape, batch, resident)));
    json_object_set_new(object, "best_us", describe_backends(tuner, shape, batch));
    return object;
}

static json_t *list_batches(const tm_tuner *tuner, tunemul_shape shape,
                            const cli_options *options) {
    json_t *list = json_array();
    for (size_t i = 0; i < options->batch_count; i++)
        json_array_append_new(list, describe_batch(tuner, shape, options->batches[i]));
    if (options->batch_count > 0) return list;
    const int64_t measured = cli_measured_batch(tuner, shape);
    const int64_t last = measured > 0 ? measured : UNTUNED_LAST_BATCH;
    for (int64_t batch = 1; batch < 2 * last; batch *= 2)
        json_array_append_new(list, describe_batch(tuner, shape, tm_min(batch, last)));
    return list;
}

// A range has one winner and one untuned choice. Its speed-up is a geometric mean in which each
// doubling of the batch counts alike.
static json_t *list_ranges(const tm_tuner *tuner, tunemul_shape shape) {
    json_t *list = json_array();
    const int64_t last = cli_measured_batch(tuner, shape);
    for (int64_t batch = 1; batch <= last;) {
        const int64_t from = batch;
        const choice first = choice_at(tuner, shape, from);
        double logarithms = 0, weights = 0;
        for (; batch <= last; batch++) {
            const choice here = choice_at(tuner, shape, batch);
            if (here.chosen != first.chosen || here.untuned != first.untuned) break;
            logarithms += log(here.untuned_us / here.chosen_us) / (double)batch;
            weights += 1 / (double)batch;
        }
        json_array_append_new(list, json_pack("{sI sI so so so}", "from_batch", (json_int_t)from,
                                              "to_batch", (json_int_t)batch - 1, "strategy",
                                              name_of(first.chosen), "default_strategy",
                                              name_of(first.untuned), "speedup",
                                              cli_number(exp(logarithms / weights))));
    }
    return list;
}

static json_t *list_samples(const tm_timings *timings) {
    json_t *list = json_array();
    for (size_t i = 0; timings && i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        for (size_t j = 0; curve->strategy && j < curve->count; j++)
            json_array_append_new(
                list, json_pack("{so sI so}", "strategy", name_of(curve->strategy), "batch",
                                (json_int_t)curve->samples[j].batch, "stage_us",
                                tm_stage_times_to_json(curve->samples[j].stage_us)));
    }
    return list;
}

static json_t *describe_streaming(const tm_tuner *tuner, tunemul_shape shape) {
    const int64_t from = tm_selector_streaming_batch(&tuner->selector, shape);
    return json_pack("{so sI so}", "from_batch", from ? json_integer(from) : json_null(),
                     "to_batch", (json_int_t)cli_measured_batch(tuner, shape), "strategy",
                     name_of(from ? tm_select(&tuner->selector, shape, from) : NULL));
}

json_t *cli_describe_choices(const tm_tuner *tuner, tunemul_shape shape,
                             const cli_options *options) {
    const tm_timings *timings = timings_of(tuner, shape);
    json_t *object = cli_shape_object(shape);
    json_object_set_new(object, "tuned", json_boolean(timings));
    if (timings && timings->other_threads)
        json_object_set_new(object, "measured_threads", json_integer(timings->other_threads));
    json_object_set_new(object, "ranges", list_ranges(tuner, shape));
    json_object_set_new(object, "choices", list_batches(tuner, shape, options));
    json_object_set_new(object, "measured", list_samples(timings));
    if (has_times(timings, true) && has_times(timings, false))
        json_object_set_new(object, "streaming", describe_streaming(tuner, shape));
    return object;
}
