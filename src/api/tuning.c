// The public calls on the tuner.
#include <inttypes.h>

#include "api/context.h"
#include "base/structs.h"
#include "tune/campaign.h"

enum { MOST_PASSES = 1000 };

static tunemul_status check_options(const tunemul_tune_options *options) {
    if (options->effort < TUNEMUL_QUICK || options->effort > TUNEMUL_EXHAUSTIVE)
        return TM_FAIL(TUNEMUL_INVALID, "%d is not a tunemul_effort", options->effort);
    if (options->max_batch < 0 || options->max_batch > TM_MAX_BATCH)
        return TM_FAIL(TUNEMUL_INVALID, "the largest batch cannot be %" PRId64 ": the limit is %d",
                       options->max_batch, TM_MAX_BATCH);
    if (options->passes < 0 || options->passes > MOST_PASSES)
        return TM_FAIL(TUNEMUL_INVALID, "there cannot be %" PRId64 " passes: the limit is %d",
                       options->passes, MOST_PASSES);
    if (!(options->budget_seconds >= 0))
        return TM_FAIL(TUNEMUL_INVALID, "the budget is negative or not a number");
    return TUNEMUL_OK;
}

tunemul_status tunemul_tune(tunemul_context *context, const tunemul_shape *shapes, size_t count,
                            const tunemul_tune_options *options) {
    TM_TRY(tm_require_context(context));
    tunemul_tune_options own = {0};
    if (options) TM_TRY(TM_READ_STRUCT(&own, options));
    TM_TRY(check_options(&own));
    if (count > 0 && !shapes) return TM_FAIL(TUNEMUL_INVALID, "the shapes are NULL");
    for (size_t i = 0; i < count; i++) TM_TRY(tm_shape_check(shapes[i]));
    TM_TRY(tm_context_wake(context, own.backends));
    if (own.backends)
        TM_TRY(tm_backends_check(own.backends, context->backends, &context->tuner.strategies));
    return tm_tune(&context->tuner, shapes, count, &own);
}

// The selector asked each strategy only about the lengths and batches that it was built for.
// Built-in ones answer alike for all, which keeps this a plain look-up for them.
static const tm_strategy *dense_choice(const tm_tuner *tuner, tunemul_shape shape, int64_t batch) {
    const tm_strategy *strategy = tm_select(&tuner->selector, shape, batch);
    if (!strategy || !strategy->registered) return strategy;
    const tunemul_product product = tm_shape_product(shape, tm_max(batch, 1));
    if (tm_product_check(&product) != TUNEMUL_OK) return NULL;
    if (tm_strategy_accepts(strategy, &product, NULL)) return strategy;
    return tm_default_strategy(&tuner->strategies, &product, NULL);
}

const char *tunemul_select(const tunemul_context *context, tunemul_shape shape, int64_t batch) {
    const tm_type *type;
    if (tm_require_context(context) != TUNEMUL_OK ||
        tm_type_require(shape.type, &type) != TUNEMUL_OK ||
        tm_type_check_length(type, shape.k, "K") != TUNEMUL_OK)
        return NULL;
    const tm_strategy *strategy =
        shape.n < 0 || batch < 0 ? NULL : dense_choice(&context->tuner, shape, batch);
    if (!strategy)
        tm_set_error("no strategy takes N %" PRId64 " at batch %" PRId64, shape.n, batch);
    return strategy ? strategy->name : NULL;
}

tunemul_status tunemul_estimate(const tunemul_context *context, tunemul_shape shape, int64_t batch,
                                const char *strategy, double stage_us[TUNEMUL_STAGES]) {
    TM_TRY(tm_require_context(context));
    TM_TRY(tm_shape_check(shape));
    if (batch < 1 || !stage_us)
        return TM_FAIL(TUNEMUL_INVALID,
                       "an estimate needs a batch of 1 or more, and a place to go");
    const tm_tuner *tuner = &context->tuner;
    const tm_strategy *found = strategy
                                   ? tm_strategies_find(&tuner->strategies, shape.type, strategy)
                                   : dense_choice(tuner, shape, batch);
    if (strategy && !found)
        return TM_FAIL(TUNEMUL_INVALID, "%s has no strategy named %s",
                       tunemul_type_name(shape.type), strategy);
    tm_estimate estimate;
    if (!tm_selector_estimate(&tuner->selector, shape, batch, found, &estimate))
        return TM_FAIL(TUNEMUL_UNTUNED, "%s was not measured on %s %" PRId64 "x%" PRId64,
                       found ? found->name : "the selected strategy", tunemul_type_name(shape.type),
                       shape.n, shape.k);
    memcpy(stage_us, estimate.stage_us, sizeof estimate.stage_us);
    return TUNEMUL_OK;
}

tunemul_status tunemul_validate_store(const tunemul_context *context, const char *path,
                                      void (*mismatch)(void *user, const char *message),
                                      void *user) {
    TM_TRY(tm_require_context(context));
    const tm_tuner *tuner = &context->tuner;
    return tm_store_validate(path ? path : tuner->store, tuner->fingerprint, &tuner->strategies,
                             context->backends, false, mismatch, user);
}
