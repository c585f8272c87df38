#include "support_strategies.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "devices/cpu/driver.h"
#include "kernels/fast_types.h"
#include "support_variant.h"

enum { MOST_EMULATED_PACKED_ROWS = 4 };

bool serves_type(const tm_strategy *strategy, const tm_type *type) {
    const tunemul_product product = dense_layout(type->id, 1, 16, 256);
    return tm_strategy_accepts(strategy, &product, NULL);
}

bool is_under_test(const tm_strategy *strategy, tunemul_type type) {
    const tm_kernel *kernel = tm_cpu_kernel(strategy);
    tm_isa variant;
    if (!find_variant(&variant)) return true;
    if (!kernel || kernel->isa != variant) return false;
    if (kernel->tile && !tm_cpu_blocking(strategy)->is_wide) return false;
    if (kernel->type != TM_ANY_TYPE) return type == kernel->type;
    // The decoders are the same on every instruction set, so a kernel that uses them needs only one
    // type besides those that have no other.
    return type == TUNEMUL_Q8_0 ||
           (variant != TM_ISA_GENERIC && !tm_has_own_kernels(type, variant));
}

void run_strategy(const tm_strategy *strategy, const tunemul_product *product, placement where) {
    // The first worker to run takes every task, so it is the one whose memory meets the guard.
    const tm_threads threads = {where == AT_END ? run_backwards : run_forwards, NULL, 1};
    size_t bytes;
    REQUIRE(tm_strategy_accepts(strategy, product, &bytes));
    guarded workspace = guarded_open((int64_t)bytes, TM_CACHE_LINE, where);
    ASSERT_OK(tm_run(strategy, product, &threads, workspace.data, NULL));
    guarded_close(&workspace);
}

static void check_packed(const tm_strategy *strategy, const problem *problem) {
    static const tunemul_packed marker;
    const size_t y_bytes = (size_t)problem->y.bytes;
    char *in_place = memcpy(allocate(problem->y.bytes, 1), problem->y.data, y_bytes);
    problem_check(problem);
    tunemul_product product = problem->product;
    guarded packed = guarded_open(strategy->packed_bytes(strategy->user, &product), TM_CACHE_LINE,
                                  problem->where);
    strategy->pack(strategy->user, &product, packed.data);
    product.w = packed.data;
    product.packed = &marker;
    run_strategy(strategy, &product, problem->where);
    if (memcmp(in_place, problem->y.data, y_bytes) != 0) FAIL("packing changed the result");
    guarded_close(&packed);
    free(in_place);
}

// Sanitized kernels are ten times slower. There each runs only on the most threads, of which a
// small matmul still takes one; the optimized build runs every count.
static bool is_left_to_optimized(const tm_strategies *list, const tm_strategy *strategy) {
#if defined(__SANITIZE_ADDRESS__)
    for (size_t i = 0; tm_cpu_kernel(strategy) && i < list->count; i++)
        if (list->items[i]->user == strategy->user && list->items[i]->threads > strategy->threads)
            return true;
    return false;
#else
    (void)list, (void)strategy;
    return false;
#endif
}

void check_strategies(const tunemul_context *context, const problem *problem) {
    static const char *const places[PLACEMENTS] = {"after a guard", "before a guard", "misaligned"};
    const tm_strategies *list = &context->tuner.strategies;
    const tunemul_product *product = &problem->product;
    size_t accepted = 0;
    for (size_t i = 0; i < list->count; i++) {
        const tm_strategy *strategy = list->items[i];
        if (!is_under_test(strategy, product->type) ||
            !tm_strategy_accepts(strategy, product, NULL) || is_left_to_optimized(list, strategy))
            continue;
        accepted++;
        set_case("%s on %s, M %" PRId64 ", N %" PRId64 ", K %" PRId64 ", %s", strategy->name,
                 problem->type->name, product->m, product->n, product->k, places[problem->where]);
        run_strategy(strategy, product, problem->where);
        if (strategy->pack && (!is_variant_run() || product->m <= MOST_EMULATED_PACKED_ROWS))
            check_packed(strategy, problem);
        problem_check(problem);
    }
    REQUIRE(accepted > 0);
    clear_case();
}

void fail_on_warning(void *user, tunemul_log_level level, const char *message) {
    (void)user;
    // The CPU would redo the matmul, and pass.
    if (level == TUNEMUL_LOG_WARNING) FAIL("%s", message);
}

static void check_declined(tunemul_context *alone, tunemul_context *beside, const char *backend,
                           const tm_type *type) {
    const tunemul_shape shape = {type->id, 16, 256};
    const tunemul_product layout = dense_layout(shape.type, 2, shape.n, shape.k);
    ASSERT_FAILS(tunemul_query(alone, &layout, NULL), TUNEMUL_UNSUPPORTED, type->name);
    const tunemul_tune_options quick = {.struct_size = sizeof quick, .max_batch = 2, .passes = 1};
    ASSERT_FAILS(tunemul_tune(alone, &shape, 1, &quick), TUNEMUL_UNSUPPORTED, type->name);
    ASSERT_OK(tunemul_tune(beside, &shape, 1, &quick));
    REQUIRE(!strstr(tunemul_select(beside, shape, 2), backend));
    check_multiply(beside, layout, AT_END);
}

void check_declined_types(const char *backend) {
    char both[TM_NAME_BYTES];
    snprintf(both, sizeof both, "cpu,%s", backend);
    tunemul_context *alone = open_context((tunemul_options){.backends = backend});
    tunemul_context *beside =
        open_context((tunemul_options){.threads = 1, .backends = both, .log = fail_on_warning});
    const tm_strategies *list = &alone->tuner.strategies;
    int served_types = 0;
    FOR_EACH_TYPE (type) {
        bool served = false;
        for (size_t i = 0; i < list->count; i++) served |= serves_type(list->items[i], type);
        if (!served) check_declined(alone, beside, backend, type);
        served_types += served;
    }
    REQUIRE(served_types >= FEWEST_DEVICE_TYPES);
    tunemul_destroy(alone);
    tunemul_destroy(beside);
}
