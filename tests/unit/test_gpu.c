// The pool, slicing, residency and recovery that GPU backends share, on a simulated device.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "devices/gpu/slices.h"
#include "support_device.h"
#include "support_problem.h"

enum { UNIT = 4096, MEMORY = 128 * UNIT };

static int warnings;

static void count_warning(void *user, tunemul_log_level level, const char *message) {
    (void)user;
    if (level != TUNEMUL_LOG_WARNING) return;
    ASSERT_CONTAINS(message, "the simulated backend failed: the simulated device is gone");
    warnings++;
}

static tunemul_context *open_on_device(tm_gpu **gpu) {
    tunemul_context *context =
        open_context((tunemul_options){.threads = 1, .backends = "cpu", .log = count_warning});
    tm_gpu *added = add_simulated_device(context, "one");
    if (gpu) *gpu = added;
    prefer_simulated_device(context);
    return context;
}

static void reset(void) {
    simulated = (simulation){.memory_bytes = MEMORY, .largest_buffer = 4 * UNIT};
    warnings = 0;
}

static problem open_solved(tunemul_product layout) {
    problem problem = problem_open(layout, AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    return problem;
}

static void check(tunemul_context *context, const problem *problem, const tunemul_packed *packed) {
    tunemul_product product = problem->product;
    product.packed = packed;
    size_t bytes;
    ASSERT_OK(tunemul_query(context, &product, &bytes));
    guarded workspace = guarded_open((int64_t)bytes, 1, AT_END);
    ASSERT_OK(tunemul_multiply(context, &product, workspace.data, bytes));
    guarded_close(&workspace);
    problem_check(problem);
}

static tunemul_product random_layout(tm_random *random) {
    static const tunemul_type types[] = {TUNEMUL_F32, TUNEMUL_F16, TUNEMUL_Q4_0, TUNEMUL_Q6_K};
    const tunemul_type type = types[tm_random_below(random, TM_COUNT(types))];
    const int64_t multiple =
        tm_max(tunemul_block_values(type), tm_random_below(random, 2) ? 32 : 1);
    tunemul_product layout =
        dense_layout(type, 1 + tm_random_below(random, 20), 1 + tm_random_below(random, 50),
                     tm_round_up(1 + tm_random_below(random, 300), multiple));
    layout.w_strides.row += tm_random_below(random, 2);
    layout.x_strides.row += 4 * tm_random_below(random, 2);
    layout.w_batches[0] = 1 + tm_random_below(random, 3);
    layout.batches[0] = layout.w_batches[0] * (1 + tm_random_below(random, 2));
    layout.w_strides.batch[0] = layout.n * layout.w_strides.row;
    layout.x_strides.batch[0] = layout.m * layout.x_strides.row;
    layout.y_strides.batch[0] = layout.m * layout.y_strides.row;
    return layout;
}

static void any_matmul_goes_in_slices_within_the_limit(void **state) {
    (void)state;
    reset();
    tunemul_context *context = open_on_device(NULL);
    tm_random random = {11};
    for (int i = 0; i < 120; i++) {
        set_case("case %d", i);
        simulated.eager_uploads = i % 2;
        problem problem = open_solved(random_layout(&random));
        check(context, &problem, NULL);
        tunemul_packed *packed;
        ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
        REQUIRE(packed->resident);
        check(context, &problem, packed);
        tunemul_packed_free(packed);
        problem_close(&problem);
    }
    clear_case();
    assert_int_equal(warnings, 0);
    assert_true(simulated.slices > 2000 && simulated.overlaps > 1000);
    assert_true(simulated.most_allocated <= MEMORY / 4 * 3);
    tunemul_destroy(context);
}

static void resident_weights_are_sent_once_and_may_outlive_their_context(void **state) {
    (void)state;
    reset();
    tunemul_context *context = open_on_device(NULL);
    problem problem = open_solved(dense_layout(TUNEMUL_Q8_0, 2, 200, 256));
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
    assert_int_equal(simulated.bytes_sent, problem.w.bytes);
    assert_int_equal(simulated.allocations, 4);
    check(context, &problem, packed);
    assert_int_equal(simulated.bytes_sent, problem.w.bytes + problem.x.bytes);
    const int64_t allocations = simulated.allocations;
    check(context, &problem, packed);
    assert_int_equal(simulated.allocations, allocations);
    tunemul_destroy(context);
    assert_true(simulated.is_open);
    tunemul_packed_free(packed);
    assert_false(simulated.is_open);
    problem_close(&problem);
}

static void weights_without_room_are_streamed_until_others_are_released(void **state) {
    (void)state;
    reset();
    tunemul_context *context = open_on_device(NULL);
    problem problem = open_solved(dense_layout(TUNEMUL_F32, 9, 200, 256));
    tunemul_packed *first, *second, *third;
    ASSERT_OK(tunemul_pack(context, &problem.product, &first));
    ASSERT_OK(tunemul_pack(context, &problem.product, &second));
    assert_true(first->resident && !second->resident);
    assert_int_equal(simulated.allocated, problem.w.bytes);
    check(context, &problem, first);
    check(context, &problem, second);
    tunemul_packed_free(first);
    ASSERT_OK(tunemul_pack(context, &problem.product, &third));
    assert_non_null(third->resident);
    assert_int_equal(warnings, 0);
    tunemul_packed_free(second);
    tunemul_packed_free(third);
    problem_close(&problem);
    tunemul_destroy(context);
}

static void the_pool_frees_idle_buffers_before_it_refuses(void **state) {
    (void)state;
    enum { FITTING = MEMORY / 4 * 3 / (4 * UNIT) };
    reset();
    tm_gpu *gpu;
    tunemul_context *context = open_on_device(&gpu);
    tm_gpu_buffer buffers[FITTING], small, refused;
    ASSERT_OK(tm_gpu_borrow(&gpu->pool, 100, &small));
    tm_gpu_return(&gpu->pool, &small);
    for (int i = 0; i < FITTING; i++) ASSERT_OK(tm_gpu_borrow(&gpu->pool, 4 * UNIT, &buffers[i]));
    ASSERT_FAILS(tm_gpu_borrow(&gpu->pool, 100, &refused), TUNEMUL_NO_MEMORY, "100 bytes");
    for (int i = 0; i < FITTING; i++) tm_gpu_return(&gpu->pool, &buffers[i]);
    ASSERT_FAILS(tm_gpu_borrow(&gpu->pool, 4 * UNIT + 1, &refused), TUNEMUL_NO_MEMORY, "memory");
    assert_int_equal(simulated.most_allocated, MEMORY / 4 * 3);
    tunemul_destroy(context);
}

static void a_failure_of_any_call_is_redone_on_the_cpu_with_one_warning(void **state) {
    (void)state;
    problem problem = open_solved(dense_layout(TUNEMUL_Q8_0, 5, 33, 256));
    int64_t call = 0;
    for (bool failed = true; failed;) {
        reset();
        simulated.failing_call = ++call;
        set_case("call %d fails", (int)call);
        tunemul_context *context = open_on_device(NULL);
        tunemul_packed *packed;
        ASSERT_OK(tunemul_pack(context, &problem.product, &packed));
        check(context, &problem, packed);
        check(context, &problem, NULL);
        failed = simulated.calls >= call;
        assert_int_equal(warnings, failed);
        if (failed) assert_int_equal(simulated.calls, call); // it is left alone from then on
        tunemul_packed_free(packed);
        tunemul_destroy(context);
        assert_false(simulated.is_open);
    }
    clear_case();
    assert_true(call > 50);
    problem_close(&problem);
}

static void the_child_of_a_fork_uses_the_cpu(void **state) {
    (void)state;
    reset();
    tunemul_context *context = open_on_device(NULL);
    float w[32] = {2}, x[32] = {3}, y = 0;
    const tunemul_product product = tunemul_dense_product(TUNEMUL_F32, 1, 1, 32, w, x, &y);
    const pid_t child = fork();
    if (child == 0)
        _exit(tunemul_multiply(context, &product, NULL, 0) != TUNEMUL_OK || y != 6 ||
              simulated.calls != 0);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    tunemul_destroy(context);
}

static void a_launch_on_a_gpu_is_bounded_and_still_large(void **state) {
    (void)state;
    static const int64_t cases[][3] = {{512, 4096, 4096},
                                       {512, 4096, 14336},
                                       {4096, 32000, 4096},
                                       {2048, 8192, 28672},
                                       {16384, 64, 4096}};
    const int64_t limit = INT64_C(1) << 31;
    for (int is_cpu = 0; is_cpu < 2; is_cpu++) {
        simulated =
            (simulation){.memory_bytes = 8 * limit, .largest_buffer = limit, .is_cpu = is_cpu};
        tm_gpu *gpu;
        tunemul_context *context = open_on_device(&gpu);
        int64_t most = 0;
        for (size_t i = 0; i < TM_COUNT(cases); i++) {
            const tunemul_product product =
                dense_layout(TUNEMUL_Q4_0, cases[i][0], cases[i][1], cases[i][2]);
            tm_slicing slicing;
            REQUIRE(tm_plan_slices(gpu, &(tm_gpu_method){0}, &product, &slicing));
            const int64_t work = slicing.rows * slicing.columns * product.k;
            assert_true(work >= limit / 4);
            most = tm_max(most, work);
        }
        assert_int_equal(most > limit, is_cpu);
        tunemul_destroy(context);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(any_matmul_goes_in_slices_within_the_limit),
        TEST(resident_weights_are_sent_once_and_may_outlive_their_context),
        TEST(weights_without_room_are_streamed_until_others_are_released),
        TEST(the_pool_frees_idle_buffers_before_it_refuses),
        TEST(a_failure_of_any_call_is_redone_on_the_cpu_with_one_warning),
        TEST(the_child_of_a_fork_uses_the_cpu),
        TEST(a_launch_on_a_gpu_is_bounded_and_still_large),
    };
    return RUN_TESTS(tests, argc, argv);
}
