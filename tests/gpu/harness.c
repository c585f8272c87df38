#include "harness.h"

static bool accepts_nothing(void *user, const tunemul_product *product, int workers,
                            size_t *bytes) {
    (void)user, (void)product, (void)workers, (void)bytes;
    return false;
}

static bool add_for_type(tm_strategies *list, tm_strategy strategy, const tm_type *type) {
    if (!strategy.resident_twin || !serves_type(&strategy, type)) return false;
    strategy.default_up_to = harness.up_to(&strategy, type);
    if (strategy.default_up_to == 0) return false;
    strategy.type = type->id;
    ASSERT_OK(tm_strategies_add(list, &strategy));
    list->items[list->count - 1]->resident_twin = list->items[list->count - 1];
    return true;
}

static void keep_only_the_device(tm_tuner *tuner) {
    tm_strategies *list = &tuner->strategies;
    const size_t count = list->count;
    int types = 0;
    FOR_EACH_TYPE (type) {
        bool added = false;
        for (size_t i = 0; i < count; i++) added |= add_for_type(list, *list->items[i], type);
        types += added;
    }
    REQUIRE(types >= FEWEST_DEVICE_TYPES);
    for (size_t i = 0; i < count; i++) list->items[i]->accepts = accepts_nothing;
    ASSERT_OK(tm_tuner_refresh(tuner));
}

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
tunemul_context *__real_open_context(tunemul_options options);

tunemul_context *__wrap_open_context(tunemul_options options) {
    if (options.backends || options.isa) return __real_open_context(options);
    cmocka_set_skip_filter("every_kernel_*"); // those are about the CPU's table of kernels
    options.backends = harness.backends;
    options.log = fail_on_warning;
    harness.prepare(options);
    tunemul_context *context = __real_open_context(options);
    keep_only_the_device(&context->tuner);
    return context;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
