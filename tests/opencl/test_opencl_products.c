// What the shared harness does not reach: small devices, half precision, GEMM and several callers.
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "backends/reference.h"
#include "support_opencl.h"

static const tunemul_shape shape = {USUAL_TYPE, 64, 256};

static int64_t largest_allocation;

static cl_mem note_allocation(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                              cl_int *code) {
    largest_allocation = tm_max(largest_allocation, (int64_t)bytes);
    return real_cl.CreateBuffer(context, flags, bytes, host, code);
}

static void weights_larger_than_one_allocation_go_in_slices(void **state) {
    (void)state;
    enum { LARGEST = 32 << 10 };
    load_driver(NULL);
    pretend_number(CL_DEVICE_MAX_MEM_ALLOC_SIZE, LARGEST);
    tm_cl.CreateBuffer = note_allocation;
    tunemul_context *context = open_opencl();
    static const char *const methods[] = {"fused-32x4-1x2", "tiled-8x8-4x4", "sgemm"};
    for (size_t i = 0; i < TM_COUNT(methods); i++)
        check_both_ways(opencl_strategy(context, methods[i]),
                        dense_layout(USUAL_TYPE, 11, 500, 256));
    // F32 needs no decoding, except where a slice starts inside a resident buffer.
    check_both_ways(opencl_strategy(context, "sgemm"), dense_layout(TUNEMUL_F32, 3, 70, 256));
    assert_in_range(largest_allocation, LARGEST / 2, LARGEST);
    tunemul_destroy(context);
}

static void only_kernels_within_the_devices_limits_are_offered(void **state) {
    (void)state;
    load_driver(NULL);
    pretend_number(CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU);
    pretend_number(CL_DEVICE_MAX_WORK_GROUP_SIZE, 64);
    pretend_number(CL_DEVICE_LOCAL_MEM_SIZE, 16 << 10);
    pretend_text(CL_DEVICE_EXTENSIONS, "cl_khr_fp64");
    tunemul_context *context = open_opencl();
    assert_null(opencl_strategy(context, "fused-32x4-1x2"));
    assert_null(opencl_strategy(context, "tiled-4x8-8x16"));
    assert_null(opencl_strategy(context, "hgemm"));
    assert_non_null(opencl_strategy(context, "tiled-8x8-4x4"));
    assert_string_equal(tunemul_select(context, shape, 1), "opencl/fused-64x1-1x4/streamed");
    assert_string_equal(tunemul_select(context, shape, 512), "opencl/sgemm/streamed");
    tunemul_destroy(context);
}

static void check_half_precision(const tm_strategy *strategy) {
    static const float sizes[] = {1, 1e6F, 0x1p80F, 0x1p-80F, 0, 1, 1, 1};
    enum { M = TM_COUNT(sizes), N = 70, K = 4352 };
    problem problem = problem_open(dense_layout(USUAL_TYPE, M, N, K), AT_END);
    tm_random_activations(problem_x(&problem, 5, 0), 1, K, true, &(tm_random){3});
    for (int64_t row = 0; row < M; row++)
        for (int64_t i = 0; i < K; i++) *problem_x(&problem, row, i) *= sizes[row];
    for (int64_t block = 0; block < problem.row_blocks; block++) // weights beyond 65504
        tm_set_float_field(&problem.type->floats[0], problem_block(&problem, 1, block), false, 15,
                           0);
    *problem_x(&problem, 6, 700) = INFINITY;
    *problem_x(&problem, 7, K - 1) = NAN;
    problem_solve(&problem, INDEPENDENT_ERRORS);
    run_strategy(strategy, &problem.product, AT_END);
    problem_check(&problem);
    problem_close(&problem);

    problem = problem_open(dense_layout(USUAL_TYPE, M, N, K), AT_END);
    run_strategy(strategy, &problem.product, AT_END);
    ASSERT_NEAR(tm_relative_error(&problem.product, M, N), 0.003, 0.0029);
    problem_close(&problem);
    check_both_ways(strategy, dense_layout(USUAL_TYPE, 3, 5, 256));
}

static void half_precision_errs_less_than_8_bit_quantizing_in_any_range(void **state) {
    (void)state;
    load_driver(NULL);
    tunemul_context *context = open_opencl();
    if (!opencl_strategy(context, "hgemm")) {
        tunemul_destroy(context);
        pretend_text(CL_DEVICE_EXTENSIONS, "cl_khr_fp64 cl_khr_fp16");
        use_plain_gemms();
        context = open_opencl();
    }
    const tm_strategy *strategy = opencl_strategy(context, "hgemm");
    REQUIRE(strategy);
    check_half_precision(strategy);
    const tunemul_product floats = dense_layout(TUNEMUL_F16, 64, 64, 64);
    assert_false(tm_strategy_accepts(strategy, &floats, NULL));
    tunemul_destroy(context);
}

static void gemm_takes_a_quantized_b_either_way_round(void **state) {
    (void)state;
    enum { M = 3, SIDE = 256 };
    static uint8_t b[SIDE * SIDE];
    static float a[M * SIDE], c[M * SIDE], values[SIDE * SIDE];
    tm_random_weights(tm_type_find(USUAL_TYPE), b, SIDE * SIDE, &(tm_random){1});
    tm_random_activations(a, M, SIDE, false, &(tm_random){2});
    ASSERT_OK(tunemul_decode(USUAL_TYPE, b, SIDE * SIDE, values));
    load_driver(NULL);
    tunemul_context *context = open_opencl();
    for (int turned = 0; turned < 2; turned++) {
        for (int i = 0; i < M * SIDE; i++) c[i] = 1;
        ASSERT_OK(tunemul_gemm(context, TUNEMUL_ROW_MAJOR, TUNEMUL_NO_TRANS,
                               turned ? TUNEMUL_TRANS : TUNEMUL_NO_TRANS, M, SIDE, SIDE, 2, a, SIDE,
                               USUAL_TYPE, b, SIDE, -3, c, SIDE));
        for (int at = 0; at < M * SIDE; at++) {
            double sum = 0;
            for (int i = 0, column = at % SIDE; i < SIDE; i++)
                sum += (double)a[at - column + i] *
                       values[turned ? column * SIDE + i : i * SIDE + column];
            ASSERT_NEAR(c[at], 2 * sum - 3, 1e-4);
        }
    }
    assert_int_equal(warnings, 0);
    tunemul_destroy(context);
}

typedef struct caller {
    tunemul_context *context;
    problem problem;
    bool failed;
} caller;

static void *call_repeatedly(void *argument) {
    caller *caller = argument;
    for (int i = 0; i < 20; i++) {
        tunemul_product product = caller->problem.product;
        tunemul_packed *packed = NULL;
        if (i % 2) caller->failed |= tunemul_pack(caller->context, &product, &packed) != TUNEMUL_OK;
        product.packed = packed;
        caller->failed |= tunemul_multiply(caller->context, &product, NULL, 0) != TUNEMUL_OK ||
                          !(tm_relative_error(&product, 8, 8) < 1e-5);
        tunemul_packed_free(packed);
    }
    return NULL;
}

static void several_threads_and_contexts_share_the_device(void **state) {
    (void)state;
    enum { CALLERS = 4 };
    load_driver(NULL);
    tunemul_context *contexts[2] = {open_opencl(), open_opencl()};
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] =
            (caller){contexts[i % 2],
                     problem_open(dense_layout(USUAL_TYPE, 1 + i, 30 + 9 * i, 512), AT_END), false};
        problem_solve(&callers[i].problem, INDEPENDENT_ERRORS);
    }
    for (int i = 0; i < CALLERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]) == 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < CALLERS; i++) {
        assert_false(callers[i].failed);
        problem_check(&callers[i].problem);
        problem_close(&callers[i].problem);
    }
    assert_int_equal(warnings, 0);
    tunemul_destroy(contexts[0]);
    tunemul_destroy(contexts[1]);
}

static void a_type_without_a_decoder_is_declined(void **state) {
    (void)state;
    load_driver(NULL);
    check_declined_types("opencl");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(weights_larger_than_one_allocation_go_in_slices),
        TEST(only_kernels_within_the_devices_limits_are_offered),
        TEST(half_precision_errs_less_than_8_bit_quantizing_in_any_range),
        TEST(gemm_takes_a_quantized_b_either_way_round),
        TEST(several_threads_and_contexts_share_the_device),
        TEST(a_type_without_a_decoder_is_declined),
    };
    return RUN_TESTS(tests, argc, argv);
}
