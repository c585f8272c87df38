// Workspaces, and how seldom the library allocates.
#include "support_problem.h"
#include "support_tuning.h"

static void a_workspace_of_the_queried_size_is_enough_at_any_address(void **state) {
    (void)state;
    tunemul_context *context =
        open_context((tunemul_options){.threads = 3, .parallel_for = run_backwards});
    for (int64_t m = 1; m <= 81; m *= 9) {
        const tunemul_product layout = dense_layout(TUNEMUL_Q4_K, m, 200, 1024);
        problem problem = problem_open(layout, AT_END);
        problem_solve(&problem, INDEPENDENT_ERRORS);
        size_t bytes;
        ASSERT_OK(tunemul_query(context, &layout, NULL));
        ASSERT_OK(tunemul_query(context, &layout, &bytes));
        for (placement where = AT_START; where < PLACEMENTS; where++) {
            guarded workspace = guarded_open((int64_t)bytes, 1, where);
            ASSERT_FAILS(tunemul_multiply(context, &problem.product, workspace.data, bytes - 1),
                         TUNEMUL_INVALID, "workspace");
            const int64_t before = allocations();
            ASSERT_OK(tunemul_multiply(context, &problem.product, workspace.data, bytes));
            assert_int_equal(allocations(), before);
            problem_check(&problem);
            guarded_close(&workspace);
        }
        problem_close(&problem);
    }
    tunemul_destroy(context);
}

enum { M = 20, N = 64, K = 64 };
static const uint8_t w[N * K * 2];
static const float x[M * K];
static float y[M * N];

static tunemul_status multiply(tunemul_context *context, int64_t m) {
    const tunemul_product product = tunemul_dense_product(TUNEMUL_Q8_0, m, N, K, w, x, y);
    return tunemul_multiply(context, &product, NULL, 0);
}

static tunemul_status buffered_gemm(tunemul_context *context, int64_t m) {
    return tunemul_gemm(context, TUNEMUL_ROW_MAJOR, TUNEMUL_NO_TRANS, TUNEMUL_NO_TRANS, m, N, K, 2,
                        x, K, TUNEMUL_Q8_0, w, N, 1, y, N);
}

static void a_warm_context_does_not_allocate(void **state) {
    (void)state;
    static const char *const backends[] = {"cpu", "blas"};
    tunemul_context *all = open_context((tunemul_options){0});
    for (size_t i = 0; i < TM_COUNT(backends) && has_backend(all, backends[i]); i++) {
        tunemul_context *context = open_context((tunemul_options){.backends = backends[i]});
        for (int round = 0; round < 3; round++) {
            const int64_t before = allocations();
            for (int64_t m = 1; m <= M; m++) {
                ASSERT_OK(multiply(context, m));
                ASSERT_OK(buffered_gemm(context, m));
                assert_non_null(tunemul_select(context, (tunemul_shape){TUNEMUL_F16, m, m}, m));
            }
            assert_int_equal(allocations() > before, round == 0);
        }
        tunemul_destroy(context);
    }
    tunemul_destroy(all);
}

static void slowly_growing_matmuls_seldom_allocate(void **state) {
    (void)state;
    static float values[20000];
    tunemul_context *context = open_context((tunemul_options){.threads = 1});
    const int64_t before = allocations();
    for (int64_t k = 10000; k < 20000; k += 100) {
        const tunemul_product product =
            tunemul_dense_product(TUNEMUL_F32, 1, 1, k, values, values, y);
        ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
    }
    assert_in_range(allocations() - before, 1, 6);
    tunemul_destroy(context);
}

static void a_shape_too_large_to_measure_is_an_error(void **state) {
    (void)state;
    tunemul_context *context = open_tuner(STORE);
    ASSERT_FAILS(tune(context, (tunemul_shape){TUNEMUL_F32, 512, INT64_C(1) << 34},
                      (tunemul_tune_options){0}),
                 TUNEMUL_NO_MEMORY, "memory");
    assert_false(file_exists(STORE));
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(a_workspace_of_the_queried_size_is_enough_at_any_address),
        TEST(a_warm_context_does_not_allocate),
        TEST(slowly_growing_matmuls_seldom_allocate),
        TEST(a_shape_too_large_to_measure_is_an_error),
    };
    return RUN_TESTS(tests, argc, argv);
}
