// Whatever the driver does, the answer is right, and the cost is only this backend.
#include <cublas_v2.h>
#include <cuda.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support_cuda.h"
#include "support_system.h"

enum { SMALL_MEMORY = 1 << 20 };

// From opening the device to closing it. Returns whether the fault was reached.
static bool survives(const char *method, const problem *problem, cuda_simulation fault) {
    tunemul_context *context = open_cuda("90", fault);
    if (has_backend(context, "cuda")) prefer(context, method);
    tunemul_product product = problem->product;
    ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
    problem_check(problem);
    tunemul_packed *packed;
    ASSERT_OK(tunemul_pack(context, &product, &packed));
    product.packed = packed;
    ASSERT_OK(tunemul_multiply(context, &product, NULL, 0));
    problem_check(problem);
    tunemul_packed_free(packed);
    const bool reached = simulated_cuda.calls >= fault.failing_call;
    assert_int_equal(warning_count, reached);
    if (reached) ASSERT_CONTAINS(warnings, "the CPU takes over its work");
    close_cuda(context);
    return reached;
}

static void any_call_may_fail(void **state) {
    (void)state;
    problem problem = problem_open(dense_layout(TUNEMUL_Q4_0, 3, 5, 1024), AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    close_cuda(open_cuda("90", (cuda_simulation){0}));
    const int64_t opening_calls = simulated_cuda.calls; // which are the same in each run
    for (int i = 0; i < 4; i++) {
        cuda_simulation fault = {.memory_bytes = SMALL_MEMORY,
                                 .failing_call = i == 0 ? 0 : opening_calls,
                                 .is_fatal = i / 2,
                                 .error =
                                     i / 2 ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_OUT_OF_MEMORY};
        const char *method = i % 2 ? CUBLAS : FUSED;
        do set_case("%s, error %u at call %" PRId64, method, fault.error, ++fault.failing_call);
        while (survives(method, &problem, fault));
        REQUIRE(fault.failing_call > opening_calls + 50);
    }
    clear_case();
    problem_close(&problem);
}

static void a_method_that_is_declined_is_barred_alone(void **state) {
    (void)state;
    static const struct {
        const char *method, *function;
        unsigned error;
    } cases[] = {{CUBLAS, "cublasGemmEx", CUBLAS_STATUS_NOT_SUPPORTED},
                 {FUSED, "cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        tunemul_context *context =
            open_cuda("90", (cuda_simulation){.failing_call = 1,
                                              .failing_function = cases[i].function,
                                              .error = cases[i].error});
        prefer(context, cases[i].method);
        check_multiply(context, dense_layout(TUNEMUL_Q4_0, 2, 5, 64), AT_END);
        ASSERT_CONTAINS(warnings, "is not used for q4_0");
        const int64_t launches = simulated_cuda.launches;
        check_multiply(context, dense_layout(TUNEMUL_Q8_0, 2, 5, 64), AT_END);
        assert_true(simulated_cuda.launches > launches && warning_count == 1);
        close_cuda(context);
    }
}

static void the_hosts_memory_may_run_out_while_opening(void **state) {
    (void)state;
    setenv("SIMULATED_CUDA_DEVICES", "90", 1);
    simulated_cuda = (cuda_simulation){0};
    const tunemul_options options = {sizeof options, .store = "", .backends = "cuda"};
    tunemul_status status = TUNEMUL_NO_MEMORY;
    for (int64_t successes = 0; status == TUNEMUL_NO_MEMORY; successes++) {
        tunemul_context *context;
        fail_allocation_after(successes);
        status = tunemul_create(&options, &context);
        use_real_system();
        close_cuda(context);
    }
    ASSERT_OK(status);
}

static void the_child_of_a_fork_uses_the_cpu(void **state) {
    (void)state;
    tunemul_context *context = open_cuda("90", (cuda_simulation){0});
    prefer(context, FUSED);
    const pid_t child = fork();
    if (child == 0) {
        const int64_t calls = simulated_cuda.calls;
        check_multiply(context, dense_layout(TUNEMUL_Q4_0, 2, 5, 64), AT_END);
        tunemul_destroy(context);
        const bool was_left_alone = simulated_cuda.calls == calls;
        open_cuda("90", (cuda_simulation){0});
        _exit(!was_left_alone || !strstr(warnings, "forked"));
    }
    int outcome;
    REQUIRE(waitpid(child, &outcome, 0) == child);
    assert_int_equal(outcome, 0);
    close_cuda(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(any_call_may_fail),
        TEST(a_method_that_is_declined_is_barred_alone),
        TEST(the_hosts_memory_may_run_out_while_opening),
        TEST(the_child_of_a_fork_uses_the_cpu),
    };
    return RUN_TESTS(tests, argc, argv);
}
