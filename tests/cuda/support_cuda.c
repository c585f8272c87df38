#include "support_cuda.h"

#include <stdio.h>
#include <stdlib.h>

int warning_count;
char warnings[2048];

static void note(void *user, tunemul_log_level level, const char *message) {
    (void)user;
    if (level != TUNEMUL_LOG_WARNING) return;
    warning_count++;
    tm_append_item(warnings, sizeof warnings, message);
}

tunemul_context *open_cuda(const char *devices, cuda_simulation behaviour) {
    setenv("SIMULATED_CUDA_DEVICES", devices, 1);
    setenv("HWLOC_SYNTHETIC", "pu:1", 1); // reading the real one takes longer than most matmuls
    simulated_cuda = behaviour;
    warning_count = 0;
    warnings[0] = '\0';
    return open_context((tunemul_options){.threads = 1, .backends = "cpu,cuda", .log = note});
}

void close_cuda(tunemul_context *context) {
    tunemul_destroy(context);
    assert_int_equal(simulated_cuda.open_objects, 0);
    assert_int_equal(simulated_cuda.context_depth, 0);
}

const tm_strategy *find_strategy(const tunemul_context *context, const char *name) {
    const tm_strategy *found = tm_strategies_find(&context->tuner.strategies, TM_ANY_TYPE, name);
    if (!found) FAIL("there is no %s; the warnings are '%s'", name, warnings);
    return found;
}

void prefer(tunemul_context *context, const char *name) {
    const tm_strategies *list = &context->tuner.strategies;
    const tm_strategy *wanted = find_strategy(context, name);
    for (size_t i = 0; i < list->count; i++)
        list->items[i]->default_up_to = list->items[i] == wanted ? INT64_MAX : 0;
    ASSERT_OK(tm_tuner_refresh(&context->tuner));
}
