// Rows that choose their weight matrix, and activations that are rounded once for two products.
#include <stdlib.h>

#include "backends/cpu/driver.h"
#include "support.h"
#include "support_guard.h"
#include "types/synthetic.h"

enum { N = 40, K = 512, MATRICES = 5, TOKENS = 70, ROUTES = 2 * TOKENS };

typedef struct mixture {
    float x[TOKENS][K], y[ROUTES][N];
    tm_group groups[MATRICES];
    tm_route routes[ROUTES];
    char *outputs[ROUTES];
    tm_routing routing;
} mixture;

// Every token takes matrix 3 and one other, so groups differ in length. None takes matrix 2.
static int64_t matrix_of(int64_t route) { return route % 2 ? 3 : route == 8 ? 4 : route % 10 == 0; }

static void route_rows(mixture *mixture) {
    tm_routing *routing = &mixture->routing;
    *routing = (tm_routing){mixture->groups, 0, TOKENS, mixture->routes, ROUTES, mixture->outputs};
    for (int64_t matrix = 0, placed = 0; matrix < MATRICES; matrix++) {
        tm_group group = {matrix, placed, 0};
        for (int64_t route = 0; route < ROUTES; route++) {
            if (matrix_of(route) != matrix) continue;
            mixture->routes[route] =
                (tm_route){(const char *)mixture->x[route / 2], routing->group_count, group.rows++};
            mixture->outputs[placed++] = (char *)mixture->y[route];
        }
        if (group.rows > 0) mixture->groups[routing->group_count++] = group;
    }
}

// A kernel's result for a row does not depend on the other rows, so it must match to the bit.
static void check_rows(const tm_cpu_call *call, const mixture *mixture, const tm_threads *threads) {
    for (int64_t route = 0; route < ROUTES; route++) {
        float alone[N];
        const tunemul_product one = tunemul_dense_product(
            call->product->type, 1, N, K, tm_product_w(call->product, matrix_of(route), 0),
            mixture->x[route / 2], alone);
        const tm_cpu_call single = {call->strategy, &one, NULL, false};
        guarded workspace = guarded_open(tm_cpu_workspace(&single), 64, AT_END);
        tm_cpu_multiply(&single, threads, workspace.data);
        guarded_close(&workspace);
        for (int i = 0; i < N; i++) ASSERT_NEAR(mixture->y[route][i], alone[i], 0);
    }
}

static void check_strategy(const tm_strategy *strategy, const tm_threads *threads,
                           mixture *mixture) {
    const tm_type *type =
        tm_type_find(strategy->type == TM_ANY_TYPE ? TUNEMUL_Q5_0 : strategy->type);
    set_case("%s on %s", strategy->name, type->name);
    tm_random random = {1};
    guarded w = guarded_open(tm_row_bytes(type, (int64_t)MATRICES * N * K), 4, AT_END);
    tunemul_product product = tunemul_dense_product(type->id, 1, N, K, w.data, NULL, NULL);
    product.batches[0] = product.w_batches[0] = MATRICES;
    product.w_strides.batch[0] = N * product.w_strides.row;
    tm_cpu_call call = {strategy, &product, &mixture->routing, false};
    guarded workspace = guarded_open(tm_cpu_workspace(&call), 64, AT_END);
    for (int turn = 0; turn < 2; turn++, call.x_is_prepared = true) {
        tm_random_weights(type, w.data, (int64_t)MATRICES * N * K, &random);
        tm_random_activations(mixture->x[0], TOKENS, K, false, &(tm_random){2});
        if (call.x_is_prepared) memset(mixture->x, 0xff, sizeof mixture->x); // must go unread
        tm_cpu_multiply(&call, threads, workspace.data);
        tm_random_activations(mixture->x[0], TOKENS, K, false, &(tm_random){2});
        check_rows(&call, mixture, threads);
    }
    guarded_close(&workspace);
    guarded_close(&w);
}

static void routed_rows_match_single_ones(void **state) {
    (void)state;
    tunemul_context *context = open_context(
        (tunemul_options){.threads = 5, .backends = "cpu", .parallel_for = run_backwards});
    const tm_tuner *tuner = &context->tuner;
    mixture *mixture = allocate(1, sizeof *mixture);
    route_rows(mixture);
    for (size_t i = 0; i < tuner->strategies.count; i++)
        if (tuner->strategies.items[i]->threads == tuner->threads.team)
            check_strategy(tuner->strategies.items[i], &tuner->threads, mixture);
    clear_case();
    free(mixture);
    tunemul_destroy(context);
}

static void a_strategy_keeps_its_kernel_on_more_threads(void **state) {
    (void)state;
    tunemul_context *context = open_context((tunemul_options){.threads = 5, .backends = "cpu"});
    const tm_strategies *list = &context->tuner.strategies;
    for (size_t i = 0; i < list->count; i++) {
        const tm_strategy *widened = tm_cpu_on_most_threads(list, list->items[i]);
        assert_int_equal(widened->threads, 5);
        assert_ptr_equal(widened->user, list->items[i]->user);
    }
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(a_strategy_keeps_its_kernel_on_more_threads),
                                       TEST(routed_rows_match_single_ones)};
    return RUN_TESTS(tests, argc, argv);
}
