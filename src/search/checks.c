#include "search/checks.h"

#include <math.h>

#include "backends/reference.h"
#include "base/memory.h"
#include "types/synthetic.h"

// A layer passes the errors of 8-bit activations through several matmuls, which makes up to 3%.
static const double largest_difference = 0.08;

static tunemul_status run_from_the_start(tm_layer_runner *runner, tm_layer layer,
                                         const tm_core *core, const gg_tensor **result) {
    double seconds;
    tm_layer_inputs_rewind(&runner->inputs);
    TM_TRY(tm_layer_runner_use(runner, core));
    return tm_run_layer(runner, layer, &seconds, result);
}

static tunemul_status compare(const float *expected, const gg_tensor *result, bool same_bits) {
    const float *found = result->data;
    double differences = 0, squares = 0;
    for (int64_t i = 0; i < gg_values(result); i++) {
        differences += (double)(found[i] - expected[i]) * (found[i] - expected[i]);
        squares += (double)expected[i] * expected[i];
    }
    const double difference = sqrt(differences / squares);
    if (difference <= (same_bits ? 0 : largest_difference)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "it changed a layer's result by %.2g", difference);
}

tunemul_status tm_check_layer(tm_layer_runner *runner, tm_layer layer, const tm_core *present,
                              const tm_core *other, bool same_bits) {
    const gg_tensor *result;
    TM_TRY(run_from_the_start(runner, layer, present, &result));
    const size_t bytes = (size_t)gg_span(result);
    float *expected = tm_allocate((int64_t)bytes);
    if (!expected) return TUNEMUL_NO_MEMORY;
    memcpy(expected, result->data, bytes);
    memset(result->data, 0xff, bytes); // a NaN, which shows a value that is never written
    tunemul_status status = run_from_the_start(runner, layer, other, &result);
    if (status == TUNEMUL_OK) status = compare(expected, result, same_bits);
    tm_release(expected);
    return status;
}

enum { ROWS = 150, COLUMNS = 72, LENGTH = 512, CHECKED = 12 }; // all but the length are ragged

static tunemul_status check_type(const tm_layer_runner *runner, const tm_type *type, void *w) {
    tm_random_weights(type, w, (int64_t)COLUMNS * LENGTH, &(tm_random){1});
    const tunemul_product product = tunemul_dense_product(
        type->id, ROWS, COLUMNS, LENGTH, w, runner->inputs.x, (float *)runner->results);
    size_t bytes = 0;
    const tm_strategy *strategy = tm_tuner_strategy(&runner->tuner, &product, &bytes);
    void *workspace = tm_allocate((int64_t)bytes);
    if (!workspace) return TUNEMUL_NO_MEMORY;
    const tunemul_status status =
        tm_run(strategy, &product, &runner->tuner.threads, workspace, NULL);
    tm_release(workspace);
    TM_TRY(status);
    const double error = tm_relative_error(&product, CHECKED, CHECKED);
    if (error <= tm_error_limit(type)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_FAILED, "%s was wrong on %s, with a relative error of %.2g",
                   strategy->name, type->name, error);
}

tunemul_status tm_check_prompt_kernels(tm_layer_runner *runner, const tm_core *core) {
    TM_TRY(tm_layer_runner_use(runner, core));
    void *w = tm_allocate((int64_t)COLUMNS * LENGTH * (int64_t)sizeof(float));
    tunemul_status status = w ? TUNEMUL_OK : TUNEMUL_NO_MEMORY;
    for (const tm_type *const *type = tm_all_types; *type && status == TUNEMUL_OK; type++)
        if ((*type)->decode) status = check_type(runner, *type, w);
    tm_release(w);
    return status;
}
