// Experts' matmuls, plain and gated, on every CPU kernel and between guard pages.
#include <stdlib.h>

#include "devices/cpu/driver.h"
#include "support.h"
#include "support_guard.h"
#include "types/synthetic.h"

enum { N = 40, K = 512, EXPERTS = 5, TOKENS = 200, SLOTS = 2, WORKERS = 5 };

typedef struct mixture {
    float x[TOKENS][K], y[TOKENS][SLOTS][N], biases[2][EXPERTS][N];
    int32_t ids[TOKENS][SLOTS];
    guarded w[2], routing;
} mixture;

// Every token takes expert 3, which is more than one group holds. None takes expert 2.
static void route_rows(mixture *mixture) {
    for (int token = 0; token < TOKENS; token++) {
        mixture->ids[token][0] = token == 4 ? 4 : token % 17 == 1 ? -1 : token % 5 == 0;
        mixture->ids[token][1] = 3;
    }
    const tm_expert_ids ids = {EXPERTS, TOKENS, SLOTS, sizeof mixture->ids[0], sizeof(int32_t)};
    mixture->routing = guarded_open(tm_routing_bytes(&ids), 8, AT_END);
    tm_route_tokens(&ids, (const char *)mixture->ids, (tm_routing *)mixture->routing.data);
}

static void subtract(const void *shape, char *const *rows) {
    for (int64_t i = 0; i < ((const struct tm_row_shape *)shape)->length; i++)
        ((float *)rows[0])[i] = ((float *)rows[1])[i] - ((float *)rows[2])[i];
}

// Each worker's memory ends at a guard page.
static void run(tm_matmul *matmul) {
    tm_task_range ranges[WORKERS] = {0};
    tm_matmul_plan(matmul, WORKERS);
    guarded scratch = guarded_open(matmul->scratch_bytes, 64, AT_END);
    guarded rows = guarded_open(matmul->held_bytes, 64, AT_END);
    for (int index = WORKERS; index-- > 0;)
        tm_matmul_run(
            matmul, &(tm_worker){index, ranges, NULL, scratch.data, &(tm_held){.data = rows.data}});
    guarded_close(&scratch);
    guarded_close(&rows);
}

// A kernel's result for a row does not depend on the other rows, so it must match to the bit.
static void check_rows(const tm_matmul *routed, mixture *mixture) {
    for (int route = 0; route < TOKENS * SLOTS; route += 1 + 6 * (route > 10)) {
        const int token = route / SLOTS, expert = mixture->ids[token][route % SLOTS];
        float sides[2][N] = {0};
        for (int side = 0; side <= routed->is_gated && expert >= 0; side++) {
            const char *w = mixture->w[side].data + expert * routed->product.w_strides.batch[0];
            run(&(tm_matmul){.product = tunemul_dense_product(routed->product.type, 1, N, K, w,
                                                              mixture->x[token], sides[side]),
                             .blockings = {routed->blockings[0]}});
            for (int i = 0; i < N && routed->is_gated; i++)
                sides[side][i] += mixture->biases[side][expert][i];
        }
        for (int i = 0; i < N; i++)
            ASSERT_NEAR(mixture->y[token][route % SLOTS][i],
                        routed->is_gated ? sides[1][i] - sides[0][i] : sides[0][i], 0);
    }
}

static void check_blocking(const tm_blocking *blocking, mixture *mixture) {
    const tm_kernel *kernel = blocking->kernel;
    const tm_type *type = tm_type_find(kernel->type == TM_ANY_TYPE ? TUNEMUL_Q5_0 : kernel->type);
    for (int side = 0; side < 2; side++) {
        mixture->w[side] = guarded_open(tm_row_bytes(type, (int64_t)EXPERTS * N * K), 4, AT_END);
        tm_random_weights(type, mixture->w[side].data, (int64_t)EXPERTS * N * K,
                          &(tm_random){(uint64_t)side});
    }
    const int64_t bytes = kernel->format->unit_bytes;
    guarded shared = guarded_open(K / TM_UNIT * TOKENS * bytes, 64, AT_END);
    for (int token = 0; token < TOKENS; token++)
        tm_quantize_row(kernel->format, (const char *)mixture->x[token], sizeof(float), K,
                        shared.data + token * bytes, TOKENS * bytes);
    tunemul_product product = tunemul_dense_product(type->id, SLOTS, N, K, mixture->w[0].data,
                                                    mixture->x[0], mixture->y[0][0]);
    product.batches[0] = TOKENS;
    product.w_batches[0] = EXPERTS;
    product.w_strides.batch[0] = N * product.w_strides.row;
    product.x_strides = (tunemul_strides){sizeof(float), 0, {sizeof mixture->x[0]}};
    product.y_strides.batch[0] = sizeof mixture->y[0];
    // The gated one gathers rows that are quantized already, and the other quantizes its own.
    for (int is_gated = 0; is_gated < 2; is_gated++) {
        tm_matmul matmul = {.product = product,
                            .experts = true,
                            .routing = (tm_routing *)mixture->routing.data,
                            .is_gated = is_gated,
                            .gating = {mixture->w[1].data, mixture->biases[1][0],
                                       mixture->biases[0][0], .activation = subtract},
                            .blockings = {*blocking},
                            .up_to = {INT64_MAX},
                            .x_format = is_gated ? kernel->format : NULL,
                            .x = shared.data};
        memset(mixture->y, 0xff, sizeof mixture->y);
        run(&matmul);
        check_rows(&matmul, mixture);
    }
    guarded_close(&shared);
    for (int side = 0; side < 2; side++) guarded_close(&mixture->w[side]);
}

static void routed_rows_match_single_ones(void **state) {
    (void)state;
    tunemul_context *context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    const tm_strategies *strategies = &context->tuner.strategies;
    mixture *mixture = allocate(1, sizeof *mixture);
    tm_random_activations(mixture->x[0], TOKENS, K, false, &(tm_random){2});
    tm_random_activations(mixture->biases[0][0], 2 * EXPERTS, N, false, &(tm_random){3});
    route_rows(mixture);
    for (size_t i = 0; i < strategies->count; i++) {
        set_case("%s, type %d", strategies->items[i]->name, strategies->items[i]->type);
        check_blocking(tm_cpu_blocking(strategies->items[i]), mixture);
    }
    clear_case();
    guarded_close(&mixture->routing);
    free(mixture);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(routed_rows_match_single_ones)};
    return RUN_TESTS(tests, argc, argv);
}
