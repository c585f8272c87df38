#include "predict/rates.h"

#include <math.h>

#include "base/text.h"
#include "kernels/fast_types.h"
#include "predict/points.h"
#include "types/type.h"

// A time is linear between two batches, and in proportion beyond the first and the last.
static double time_at(const tm_neighbours *near) {
    const tm_point only = near->below.x > 0 ? near->below : near->above;
    if (near->below.x > 0 && near->above.x > 0) return tm_on_line(only, near->above, near->x);
    return only.x > 0 ? only.y * near->x / only.x : 0;
}

static const tm_device_rate *next_rate(tm_rates rates, const tm_device_rate *after,
                                       const char *operation, const char *type) {
    if (!rates.device) return NULL;
    for (size_t i = after ? (size_t)(after - rates.device->rates) + 1 : 0;
         i < rates.device->rate_count; i++) {
        const tm_device_rate *rate = &rates.device->rates[i];
        if ((rate->threads <= 0 || rate->threads == rates.threads) &&
            tm_rate_is_known(&rate->gflops) && tm_strcasecmp(rate->type, type) == 0 &&
            tm_strcasecmp(rate->operation, operation) == 0)
            return rate;
    }
    return NULL;
}

#define FOR_EACH_RATE(rate, rates, operation, type)                                                \
    for (const tm_device_rate *(rate) = NULL; ((rate) = next_rate(rates, rate, operation, type));)

const tm_device_rate *tm_rates_find(tm_rates rates, tunemul_type type) {
    // llama.cpp keeps such weights, so our decoder's rate says nothing of them.
    if (rates.device && tm_strcasecmp(rates.device->source, TM_SOURCE_OWN) == 0 &&
        !tm_has_fast_kernels(type))
        return NULL;
    char label[TM_NAME_BYTES];
    return next_rate(rates, NULL, TM_OPERATION_MATMUL, tm_type_label(type, label));
}

bool tm_rates_have_batch(tm_rates rates, tunemul_type type, bool batched) {
    char buffer[TM_NAME_BYTES];
    const char *label = tm_type_label(type, buffer);
    FOR_EACH_RATE(rate, rates, TM_OPERATION_MATMUL, label) {
        if ((rate->batch > 1) == batched) return true;
    }
    return false;
}

tunemul_type tm_rates_stand_in(tm_rates rates, tunemul_type type, double bytes_per_weight) {
    if (tm_rates_find(rates, type)) return type;
    double least = INFINITY;
    for (const tm_type *const *other = tm_types; *other; other++) {
        const double own = (double)(*other)->block_bytes / (double)(*other)->block_values;
        if (fabs(own - bytes_per_weight) >= least || !tm_rates_find(rates, (*other)->id)) continue;
        least = fabs(own - bytes_per_weight);
        type = (*other)->id;
    }
    return type;
}

static tm_point weight_point(const tm_device_rate *rate) {
    return (tm_point){(double)rate->batch, 2e-9 * (double)rate->batch / rate->gflops.median};
}

// A case's rows may have been cut to save time, so their length counts for more.
static double distance(const tm_device_rate *rate, const tm_weight *weight) {
    return 2 * fabs(log((double)rate->k / (double)weight->tensor->sides[0])) +
           fabs(log((double)rate->n / (double)tm_matmul_rows(weight)));
}

static const tm_device_rate *nearest_of(tm_rates rates, const char *operation, const char *label,
                                        const tm_weight *weight, int64_t batch) {
    const tm_device_rate *best = NULL;
    FOR_EACH_RATE(rate, rates, operation, label) {
        if ((batch == 0 || rate->batch == batch) &&
            (!best || distance(rate, weight) < distance(best, weight)))
            best = rate;
    }
    return best;
}

const tm_device_rate *tm_nearest_rate(tm_rates rates, const tm_weight *weight, tunemul_type type,
                                      int64_t batch) {
    char buffer[TM_NAME_BYTES];
    const char *label = tm_type_label(type, buffer);
    const tm_device_rate *experts =
        tm_is_expert_weight(weight) ? nearest_of(rates, TM_OPERATION_EXPERTS, label, weight, batch)
                                    : NULL;
    return experts ? experts : nearest_of(rates, TM_OPERATION_MATMUL, label, weight, batch);
}

double tm_weight_seconds(tm_rates rates, const tm_weight *weight, tunemul_type type, double rows) {
    char buffer[TM_NAME_BYTES];
    const char *label = tm_type_label(type, buffer);
    tm_neighbours near = {.x = rows};
    // Experts have kernels of their own, of which dense batches say nothing.
    bool has_experts = false;
    FOR_EACH_RATE(rate, rates, TM_OPERATION_EXPERTS, label) {
        has_experts = tm_is_expert_weight(weight);
        if (has_experts) tm_offer(&near, weight_point(rate));
    }
    FOR_EACH_RATE(rate, rates, TM_OPERATION_MATMUL, label) {
        if (!has_experts || rate->batch == 1) tm_offer(&near, weight_point(rate));
    }
    tm_point *const points[] = {&near.below, &near.above};
    for (size_t i = 0; i < TM_COUNT(points); i++)
        if (points[i]->x > 0)
            *points[i] = weight_point(tm_nearest_rate(rates, weight, type, (int64_t)points[i]->x));
    return time_at(&near);
}

// ---- Recurrences ----

const char *tm_recurrence_operation(const tm_recurrent *layer) {
    return layer->kind == TM_SCAN ? TM_OPERATION_SCAN : TM_OPERATION_DELTA_NET;
}

double tm_recurrence_seconds(tm_rates rates, const tm_recurrent *layer, double tokens) {
    tm_neighbours near = {.x = tokens};
    FOR_EACH_RATE(rate, rates, tm_recurrence_operation(layer), "f32") {
        tm_offer(&near, weight_point(rate));
    }
    // That is for two operations on each value, and the rate counts four.
    return 2 * time_at(&near) * (double)(layer->heads * layer->rows) * (double)layer->length;
}

// ---- Attention ----

static double seconds_for_each_head(const tm_device_rate *rate) {
    return 4e-9 * (double)(rate->batch * rate->k) / rate->gflops.median;
}

static double share_of_kv_heads(const tm_device_rate *rate) {
    return rate->heads > 0 && rate->kv_heads > 0 ? (double)rate->kv_heads / (double)rate->heads : 1;
}

static const tm_device_rate *first_case(tm_rates rates, const char *type, int64_t batch) {
    FOR_EACH_RATE(rate, rates, TM_OPERATION_ATTENTION, type) {
        if (rate->batch == batch) return rate;
    }
    return NULL;
}

// The time at `x` over that at `first`, from two measurements. Noise must not tilt the line beyond
// what is possible: no change at all, or one in proportion.
static double scale_to(tm_point first, tm_point second, double x) {
    const double scale = tm_on_line(first, second, x) / first.y, proportion = x / first.x;
    return fmin(fmax(scale, fmin(1, proportion)), fmax(1, proportion));
}

static int64_t head_length(const tm_layer *layer) {
    return (layer->key_length + layer->value_length) / 2;
}

// How the layer's heads differ from those of a case, as far as the cases in f16 show.
static double scale_to_layer(tm_rates rates, const tm_device_rate *measured,
                             const tm_layer *layer) {
    const double length = (double)head_length(layer);
    const double share = (double)layer->kv_heads / (double)layer->heads;
    const tm_device_rate *first = first_case(rates, "f16", measured->batch);
    double by_length = length / (double)measured->k, by_sharing = 1;
    if (!first || first->k != measured->k || first->kv_heads != measured->kv_heads)
        return by_length;
    const double time = seconds_for_each_head(first);
    FOR_EACH_RATE(rate, rates, TM_OPERATION_ATTENTION, "f16") {
        if (rate->batch != first->batch || rate->heads != first->heads) continue;
        const double own = seconds_for_each_head(rate);
        if (rate->k != first->k && rate->kv_heads == first->kv_heads)
            by_length = scale_to((tm_point){(double)first->k, time},
                                 (tm_point){(double)rate->k, own}, length);
        if (rate->k == first->k && share_of_kv_heads(rate) != share_of_kv_heads(first))
            by_sharing = scale_to((tm_point){share_of_kv_heads(first), time},
                                  (tm_point){share_of_kv_heads(rate), own}, share);
    }
    return by_length * by_sharing;
}

// A case with the layer's own heads also has its stride, on which the processor's caches depend.
static double head_seconds(tm_rates rates, const tm_device_rate *first, const tm_layer *layer) {
    FOR_EACH_RATE(rate, rates, TM_OPERATION_ATTENTION, first->type) {
        if (rate->batch == first->batch && rate->heads == layer->heads &&
            rate->kv_heads == layer->kv_heads && rate->k == head_length(layer))
            return seconds_for_each_head(rate);
    }
    return seconds_for_each_head(first) * scale_to_layer(rates, first, layer);
}

bool tm_rates_have_attention(tm_rates rates, tunemul_type type) {
    char label[TM_NAME_BYTES];
    return next_rate(rates, NULL, TM_OPERATION_ATTENTION, tm_type_label(type, label)) != NULL;
}

double tm_key_seconds(tm_rates rates, tunemul_type type, const tm_layer *layer, double queries) {
    char buffer[TM_NAME_BYTES];
    const char *label = tm_type_label(type, buffer);
    tm_neighbours near = {.x = queries};
    FOR_EACH_RATE(rate, rates, TM_OPERATION_ATTENTION, label) {
        tm_offer(&near, (tm_point){(double)rate->batch, 0});
    }
    tm_point *const points[] = {&near.below, &near.above};
    for (size_t i = 0; i < TM_COUNT(points); i++) {
        const tm_device_rate *rate = first_case(rates, label, (int64_t)points[i]->x);
        if (rate) points[i]->y = head_seconds(rates, rate, layer) * (double)layer->heads;
    }
    return time_at(&near);
}
