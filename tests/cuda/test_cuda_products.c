// Slices, streams, pinned memory, resident weights and threads, on the simulated GPU.
#include <math.h>
#include <pthread.h>

#include "backends/reference.h"
#include "devices/cpu/driver.h"
#include "devices/cuda/methods.h"
#include "kernels/fast_types.h"
#include "support_cuda.h"
#include "support_device.h"

// Slices then have at most 32 KiB.
enum { SMALL_MEMORY = 4 << 20 };

static const char *const methods[] = {FUSED, CUBLAS};

static void multiply_and_check(tunemul_context *context, const problem *problem,
                               const tunemul_packed *packed) {
    tunemul_product product = problem->product;
    product.packed = packed;
    ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
    problem_check(problem);
}

static bool has_kernels(const tm_type *type) {
    tunemul_context *context = open_cuda("90", (cuda_simulation){0});
    const bool has = serves_type(find_strategy(context, FUSED), type);
    close_cuda(context);
    return has;
}

// A slice of resident weights starts at any row, and so at any alignment that its type has.
static void small_slices_keep_their_order(void **state) {
    (void)state;
    FOR_EACH_TYPE (type) {
        if (!has_kernels(type)) continue;
        problem problem = problem_open(
            dense_layout(type->id, 11, 53, tm_round_up(1050, type->block_values)), AT_END);
        problem_solve(&problem, INDEPENDENT_ERRORS);
        for (int i = 0; i < 4; i++) {
            if (i % 2 && !tm_is_quantized(type) && type->id != TUNEMUL_F32) continue;
            tunemul_context *context = open_cuda(
                "90", (cuda_simulation){.memory_bytes = SMALL_MEMORY, .eager_copies = i / 2});
            set_case("%s on %s, %s copies", methods[i % 2], type->name, i / 2 ? "early" : "late");
            prefer(context, methods[i % 2]);
            multiply_and_check(context, &problem, NULL);
            assert_true(simulated_cuda.overlaps > 0);
            assert_int_equal(simulated_cuda.pageable_copies, 0);
            tunemul_packed *packed;
            ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
            REQUIRE(packed->resident);
            multiply_and_check(context, &problem, packed);
            tunemul_packed_free(packed);
            assert_string_equal(warnings, "");
            close_cuda(context);
        }
        problem_close(&problem);
    }
    clear_case();
}

static void a_warm_matmul_allocates_nothing_and_sends_only_x(void **state) {
    (void)state;
    enum { M = 3, K = 512 };
    problem problem = problem_open(dense_layout(TUNEMUL_Q6_K, M, 9, K), AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    for (size_t i = 0; i < TM_COUNT(methods); i++) {
        tunemul_context *context = open_cuda("90", (cuda_simulation){0});
        prefer(context, methods[i]);
        tunemul_packed *packed;
        ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
        multiply_and_check(context, &problem, packed);
        const cuda_simulation before = simulated_cuda;
        multiply_and_check(context, &problem, packed);
        assert_int_equal(simulated_cuda.allocations, before.allocations);
        assert_int_equal(simulated_cuda.pinnings, 1);
        assert_int_equal(simulated_cuda.bytes_sent - before.bytes_sent, M * K * sizeof(float));
        tunemul_destroy(context);
        tunemul_packed_free(packed);
        close_cuda(NULL);
    }
    problem_close(&problem);
}

// A slice's own buffers are back in the pool before its kernels have run.
static void buffers_are_freed_only_after_their_kernels(void **state) {
    (void)state;
    tunemul_context *context = open_cuda("90", (cuda_simulation){0});
    tm_gpu *gpu = tm_gpu_of(find_strategy(context, FUSED));
    tm_gpu_buffer any;
    ASSERT_OK(tm_gpu_borrow(&gpu->pool, 4096, &any));
    const tm_gpu_slice slice = {
        tm_type_find(TUNEMUL_Q4_0), 1, 1, 32, any.handle, any.handle, any.handle, 0};
    void *done;
    ASSERT_OK(gpu->driver->multiply(gpu->device, &tm_cuda_methods[TM_FUSED], &slice, &done));
    assert_true(gpu->pool.idle_count > 0);
    tm_gpu_pool_trim(&gpu->pool);
    ASSERT_OK(gpu->driver->wait(gpu->device, done));
    gpu->driver->drop(gpu->device, done);
    tm_gpu_return(&gpu->pool, &any);
    close_cuda(context);
}

static void *multiply_thrice(void *context) {
    for (int64_t m = 1; m <= 3; m++)
        check_multiply(context, dense_layout(TUNEMUL_Q4_K, m, 40, 256 * m), AT_END);
    return NULL;
}

static void any_thread_multiplies_on_the_chosen_device(void **state) {
    (void)state;
    tunemul_context *context = open_cuda("61,90", (cuda_simulation){0});
    assert_int_equal(simulated_cuda.opened_device, 1);
    prefer(context, FUSED);
    pthread_t threads[3];
    for (size_t i = 0; i < TM_COUNT(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, multiply_thrice, context) == 0);
    for (size_t i = 0; i < TM_COUNT(threads); i++) pthread_join(threads[i], NULL);
    assert_int_equal(simulated_cuda.launches, 3 * 3 * 2);
    close_cuda(context);
}

// Of the CPU's kernels that quantize X to 8 bits, which differ in how.
static double least_cpu_error(const tunemul_context *context, const tunemul_product *product) {
    const tm_strategies *list = &context->tuner.strategies;
    double least = INFINITY;
    for (size_t i = 0; i < list->count; i++) {
        const tm_kernel *kernel = tm_cpu_kernel(list->items[i]);
        if (!kernel || kernel->type != product->type || kernel->isa == TM_ISA_AMX ||
            !tm_strategy_accepts(list->items[i], product, NULL))
            continue;
        run_strategy(list->items[i], product, AT_END);
        least = fmin(least, tm_relative_error(product, product->m, product->n));
    }
    REQUIRE(isfinite(least));
    return least;
}

static void the_error_is_within_15_percent_of_the_cpus(void **state) {
    (void)state;
    enum { M = 48, N = 32, K = 1024 };
    tunemul_context *context = open_cuda("90", (cuda_simulation){0});
    FOR_EACH_TYPE (type) {
        if (!tm_is_quantized(type) || !tm_has_own_kernels(type->id, context->tuner.machine.isa))
            continue; // the CPU then computes in F32
        if (!serves_type(find_strategy(context, FUSED), type)) continue;
        problem problem = problem_open(dense_layout(type->id, M, N, K), AT_END);
        const tunemul_product *product = &problem.product;
        for (int outliers = 0; outliers < 2; outliers++) {
            tm_random_activations(problem_x(&problem, 0, 0), M, K, outliers, &(tm_random){7});
            const double limit = 1.15 * least_cpu_error(context, product);
            for (size_t i = 0; i < TM_COUNT(methods); i++) {
                set_case("%s on %s", methods[i], type->name);
                memset(problem.y.data, 0xff, (size_t)problem.y.bytes);
                run_strategy(find_strategy(context, methods[i]), product, AT_END);
                ASSERT_NEAR(tm_relative_error(product, M, N), 0, limit);
            }
        }
        problem_close(&problem);
    }
    clear_case();
    assert_string_equal(warnings, "");
    close_cuda(context);
}

static void weights_on_one_device_are_not_streamed_to_another(void **state) {
    (void)state;
    tunemul_context *context = open_cuda("90", (cuda_simulation){0});
    simulated = (simulation){.memory_bytes = 1 << 30, .largest_buffer = 1 << 30};
    add_simulated_device(context, "other");
    problem problem = problem_open(dense_layout(TUNEMUL_Q8_0, 1, 8, 64), AT_END);
    prefer(context, "simulated/plain/streamed");
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
    REQUIRE(packed->resident);
    prefer(context, FUSED);
    assert_non_null(tm_tuner_resident_strategy(&context->tuner, &problem.product, NULL));
    problem.product.packed = packed;
    assert_null(tm_tuner_resident_strategy(&context->tuner, &problem.product, NULL));
    tunemul_packed_free(packed);
    problem_close(&problem);
    close_cuda(context);
}

static void weights_are_streamed_once_others_have_taken_the_memory(void **state) {
    (void)state;
    tunemul_context *context = open_cuda("90", (cuda_simulation){.memory_bytes = SMALL_MEMORY});
    problem problem = problem_open(dense_layout(TUNEMUL_Q8_0, 1, 8, 64), AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    prefer(context, FUSED);
    simulated_cuda.memory_bytes = SMALL_MEMORY / 4;
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
    assert_null(packed->resident);
    multiply_and_check(context, &problem, packed);
    assert_true(simulated_cuda.launches > 0);
    assert_string_equal(warnings, "");
    tunemul_packed_free(packed);
    problem_close(&problem);
    close_cuda(context);
}

static void a_type_without_kernels_is_declined(void **state) {
    (void)state;
    close_cuda(open_cuda("90", (cuda_simulation){0}));
    check_declined_types("cuda");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(small_slices_keep_their_order),
        TEST(a_warm_matmul_allocates_nothing_and_sends_only_x),
        TEST(buffers_are_freed_only_after_their_kernels),
        TEST(any_thread_multiplies_on_the_chosen_device),
        TEST(the_error_is_within_15_percent_of_the_cpus),
        TEST(weights_on_one_device_are_not_streamed_to_another),
        TEST(weights_are_streamed_once_others_have_taken_the_memory),
        TEST(a_type_without_kernels_is_declined),
    };
    return RUN_TESTS(tests, argc, argv);
}
