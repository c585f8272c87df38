// Small cases on Oclgrind, a simulator that reports races and accesses out of bounds in a log.
#include <stdlib.h>

#include "devices/gpu/strategies.h"
#include "devices/opencl/gemm.h"
#include "support_opencl.h"

#define LOG "oclgrind.log"

static tunemul_context *open_oclgrind(void) {
    setenv("OCLGRIND_DATA_RACES", "1", 1);
    setenv("OCLGRIND_UNIFORM_WRITES", "1", 1);
    setenv("OCLGRIND_LOG", LOG, 1);
    load_driver(OCLGRIND_DRIVER);
    pretend_text(CL_DEVICE_EXTENSIONS, "cl_khr_fp16");
    tunemul_context *context = open_opencl();
    ASSERT_CONTAINS(context->backends[TM_FIRST_DEVICE].detail, "Oclgrind");
    return context;
}

static void assert_log_is_empty(void) {
    char *log = read_file(LOG);
    if (*log) FAIL("%.900s", log);
    free(log);
}

// Sizes leave lanes idle, pass every edge of a tile, and take each loop round more than once.
static void check_kernels(const tunemul_context *context) {
    const tm_strategies *list = &context->tuner.strategies;
    size_t own = 0;
    for (size_t i = 0; i < list->count; i++) {
        const tm_strategy *strategy = list->items[i];
        if (!strategy->resident_twin || strstr(strategy->name, "gemm")) continue;
        const bool tiled = strstr(strategy->name, "tiled");
        tm_gpu_pool_trim(&tm_gpu_of(strategy)->pool); // a larger buffer would hide an overrun
        check_both_ways(strategy, dense_layout(TUNEMUL_Q4_0, tiled ? 3 : 5, 9, 64));
        if (!tiled) check_both_ways(strategy, dense_layout(TUNEMUL_Q4_0, 1, 1, 2112));
        own++;
    }
    assert_true(own >= 8);
    const tm_strategy *fused = opencl_strategy(context, "fused-32x4-1x2");
    FOR_EACH_TYPE (type) {
        if (!serves_type(fused, type)) continue;
        tm_gpu_pool_trim(&tm_gpu_of(list->items[0])->pool);
        check_both_ways(fused, dense_layout(type->id, 1, 3, tm_round_up(33, type->block_values)));
    }
}

static void check_gemm_helpers(const tunemul_context *context) {
    use_plain_gemms();
    check_both_ways(opencl_strategy(context, "sgemm"), dense_layout(TUNEMUL_Q4_0, 2, 3, 96));
    check_both_ways(opencl_strategy(context, "hgemm"), dense_layout(TUNEMUL_Q4_0, 2, 3, 1056));
}

static void check_that_a_fault_is_reported(const tunemul_context *context) {
    tm_gpu *gpu = tm_gpu_of(opencl_strategy(context, "sgemm"));
    tm_gpu_buffer small;
    ASSERT_OK(tm_gpu_reserve(&gpu->pool, 128, &small));
    const tm_gpu_slice slice = {tm_type_find(TUNEMUL_Q4_0), .columns = 2, .k = 32,
                                .w = small.handle};
    ASSERT_OK(tm_opencl_expand(gpu->device, &slice, small.handle));
    gpu->driver->drain(gpu->device);
    tm_gpu_unreserve(&gpu->pool, &small);
    char *log = read_file(LOG);
    ASSERT_CONTAINS(log, "Invalid write");
    ASSERT_CONTAINS(log, "data race");
    free(log);
}

// One test, since the log is opened once.
static void our_kernels_are_clean(void **state) {
    (void)state;
    tunemul_context *context = open_oclgrind();
    check_kernels(context);
    check_gemm_helpers(context);
    assert_log_is_empty();
    check_that_a_fault_is_reported(context);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(our_kernels_are_clean)};
    return RUN_TESTS(tests, argc, argv);
}
