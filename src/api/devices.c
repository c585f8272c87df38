// Loading a device's driver takes time and memory, so it waits until something can use the device.
#include <math.h>
#include <stdlib.h>

#include "api/context.h"

static void warn(const tunemul_context *context, const tm_backend_state *state) {
    tm_log(&context->tuner.logger, TUNEMUL_LOG_WARNING,
           "the %s backend is not available: %s; the CPU takes over its work", state->name,
           state->detail);
}

void tm_context_warn_of_missing_devices(const tunemul_context *context) {
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++)
        if (context->backends[i].asked && !context->backends[i].available)
            warn(context, &context->backends[i]);
}

static tunemul_status wake(tunemul_context *context, int index) {
    tm_tuner *tuner = &context->tuner;
    TM_TRY(tm_backend_wake(&tuner->machine, context->backends, index, &tuner->strategies));
    return tm_tuner_refresh(tuner);
}

tunemul_status tm_context_wake(tunemul_context *context, const char *backends) {
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++) {
        const tm_backend_state *state = &context->backends[i];
        if (!state->asleep || !tm_backend_listed(backends, state->name)) continue;
        const tunemul_status status = wake(context, i);
        if (status != TUNEMUL_UNSUPPORTED) TM_TRY(status);
        else if (!backends && state->asked) warn(context, state);
    }
    return TUNEMUL_OK;
}

// Sets, at each batch that was measured, the host's least time or else infinity.
static void find_host_times(const tm_timings *timings, double least_us[TM_MAX_BATCH + 1]) {
    for (size_t i = 0; i < timings->count; i++)
        for (size_t j = 0; j < timings->curves[i].count; j++)
            least_us[timings->curves[i].samples[j].batch] = INFINITY;
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        for (size_t j = 0; j < curve->count && curve->device[0] == '\0'; j++) {
            double *least = &least_us[curve->samples[j].batch];
            *least = fmin(*least, tm_stages_total(curve->samples[j].stage_us));
        }
    }
}

// With `least_us` for room, only where it beats the host.
static bool is_measured(const tm_timings *timings, const char *backend, double *least_us) {
    if (least_us) find_host_times(timings, least_us);
    for (size_t i = 0; i < timings->count; i++) {
        const tm_curve *curve = &timings->curves[i];
        if (curve->device[0] == '\0' ||
            strcmp(curve->stages[TUNEMUL_COMPUTE].backend, backend) != 0)
            continue;
        for (size_t j = 0; j < curve->count; j++) {
            const tm_sample *sample = &curve->samples[j];
            if (!least_us || tm_stages_total(sample->stage_us) < least_us[sample->batch])
                return true;
        }
    }
    return false;
}

static tunemul_status wake_measured(tunemul_context *context, double *least_us) {
    const tm_timings_list *list = &context->tuner.timings;
    tunemul_status outcome = TUNEMUL_OK;
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++) {
        const tm_backend_state *state = &context->backends[i];
        for (size_t j = 0; j < list->count && state->asleep; j++) {
            if (!is_measured(&list->items[j], state->name, least_us)) continue;
            const tunemul_status status = wake(context, i);
            if (status == TUNEMUL_OK) continue;
            if (status != TUNEMUL_UNSUPPORTED) return status;
            warn(context, state);
            outcome = status;
        }
    }
    return outcome;
}

tunemul_status tm_context_wake_measured(tunemul_context *context, bool winners_only) {
    double *least_us = winners_only ? malloc((TM_MAX_BATCH + 1) * sizeof *least_us) : NULL;
    if (winners_only && !least_us) return TM_OUT_OF_MEMORY();
    const tunemul_status status = wake_measured(context, least_us);
    free(least_us);
    return status;
}
