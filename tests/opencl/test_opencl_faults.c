// Faults injected into a real driver's calls, and the cache of compiled programs.
#include <glob.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "devices/gpu/strategies.h"
#include "support_opencl.h"

static int calls_left, builds, queries;

static bool has_run_out(void) { return calls_left-- <= 0; }

static cl_program broken_source(cl_context context, cl_uint count, const char **texts,
                                const size_t *lengths, cl_int *code) {
    (void)count, (void)texts, (void)lengths;
    return real_cl.CreateProgramWithSource(context, 1, &(const char *){"#error injected\n"}, NULL,
                                           code);
}

static cl_mem scarce_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                            cl_int *code) {
    if (!has_run_out()) return real_cl.CreateBuffer(context, flags, bytes, host, code);
    *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static cl_int failing_start(cl_command_queue queue, cl_kernel kernel, cl_uint sides,
                            const size_t *offset, const size_t *all, const size_t *group,
                            cl_uint count, const cl_event *awaited, cl_event *done) {
    if (has_run_out()) return CL_OUT_OF_RESOURCES;
    return real_cl.EnqueueNDRangeKernel(queue, kernel, sides, offset, all, group, count, awaited,
                                        done);
}

static cl_int failing_wait(cl_uint count, const cl_event *events) {
    if (has_run_out()) return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return real_cl.WaitForEvents(count, events);
}

static cl_context no_context(const cl_context_properties *properties, cl_uint count,
                             const cl_device_id *devices,
                             void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                             void *user, cl_int *code) {
    (void)properties, (void)count, (void)devices, (void)notify, (void)user;
    *code = CL_DEVICE_NOT_AVAILABLE;
    return NULL;
}

// With the device's buffers small, a matmul has many slices to fail between.
static void check_recovery(int good_calls, const char *cause) {
    calls_left = good_calls;
    pretend_number(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 16 << 10);
    tunemul_context *context = open_opencl();
    for (int64_t m = 1; m <= 2; m++)
        check_multiply(context, dense_layout(USUAL_TYPE, m, 300, 256), AT_END);
    assert_int_equal(warnings, 1);
    ASSERT_CONTAINS(last_warning, cause);
    ASSERT_CONTAINS(last_warning, "the CPU takes over");
    tunemul_context *another;
    const tunemul_options options = {
        .struct_size = sizeof options, .store = "", .backends = "opencl"};
    ASSERT_FAILS(tunemul_create(&options, &another), TUNEMUL_UNSUPPORTED, cause);
    tunemul_destroy(context);
}

// It runs first, since a device's context is made only once.
static void a_device_that_does_not_open(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.CreateContext = no_context;
    check_recovery(0, "cannot open the device: the device is not available");
}

static void a_failed_build(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.CreateProgramWithSource = broken_source;
    check_recovery(0, "cannot build the fused kernel for q4_K");
    ASSERT_CONTAINS(last_warning, "injected");
}

static void exhausted_memory(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.CreateBuffer = scarce_buffer;
    check_recovery(4, "the device is out of memory");
}

static void check_free_memory(int64_t free_bytes, int64_t limit) {
    tunemul_context *context = open_opencl();
    const tm_gpu *gpu = tm_gpu_of(opencl_strategy(context, "fused-64x1-1x4"));
    assert_int_equal(gpu->free_bytes, free_bytes);
    assert_int_equal(gpu->pool.limit, limit);
    tunemul_destroy(context);
}

static void only_what_is_free_of_a_card_is_used(void **state) {
    (void)state;
    enum { MIB = 1 << 20, AMD_FREE_KIB = 0x4039 };
    load_driver(NULL);
    pretend_number(CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU);
    pretend_number(CL_DEVICE_HOST_UNIFIED_MEMORY, 0);
    pretend_number(CL_DEVICE_GLOBAL_MEM_SIZE, 1024 * MIB);
    check_free_memory(0, 384 * MIB);
    pretend_number(AMD_FREE_KIB, 100 << 10);
    check_free_memory(100 * MIB, 75 * MIB);
}

static void a_device_lost_midway(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.EnqueueNDRangeKernel = failing_start;
    check_recovery(5, "cannot start a kernel");
    load_driver(NULL);
    tm_cl.WaitForEvents = failing_wait;
    check_recovery(9, "a command failed");
}

static void the_child_of_a_fork_does_not_open_the_device(void **state) {
    (void)state;
    load_driver(NULL);
    const tunemul_options options = {
        .struct_size = sizeof options, .store = "", .backends = "opencl"};
    tunemul_context *context;
    const pid_t child = fork();
    if (child == 0)
        _exit(tunemul_create(&options, &context) == TUNEMUL_OK ||
              !strstr(tunemul_last_error(), "forked"));
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
}

static cl_int small_groups(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what,
                           size_t bytes, void *value, size_t *written) {
    (void)kernel, (void)id, (void)what, (void)bytes, (void)written;
    *(size_t *)value = 64;
    return CL_SUCCESS;
}

static void when_timed_a_kernel_beyond_the_device_fails_alone(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.GetKernelWorkGroupInfo = small_groups;
    tunemul_context *context = open_opencl();
    problem problem = problem_open(dense_layout(USUAL_TYPE, 1, 8, 256), AT_END);
    _Alignas(TM_CACHE_LINE) char workspace[1024];
    double seconds[TUNEMUL_STAGES] = {0};
    ASSERT_FAILS(tm_run(opencl_strategy(context, "fused-32x4-1x2"), &problem.product,
                        &context->tuner.threads, workspace, seconds),
                 TUNEMUL_FAILED, "work-group is too large");
    assert_int_equal(warnings, 1);
    warnings = 0;
    check_both_ways(opencl_strategy(context, "fused-64x1-1x4"), problem.product);
    problem_close(&problem);
    tunemul_destroy(context);
}

static cl_program counted_source(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *code) {
    builds++;
    return real_cl.CreateProgramWithSource(context, count, texts, lengths, code);
}

static cl_int counted_query(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    queries++;
    return real_cl.GetPlatformIDs(room, platforms, count);
}

static void nothing_is_loaded_or_compiled_before_it_is_needed(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.CreateProgramWithSource = counted_source;
    tm_cl.GetPlatformIDs = counted_query;
    pretend_number(CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU);
    builds = queries = 0;
    tunemul_context *context = open_context((tunemul_options){.threads = 1});
    check_multiply(context, dense_layout(USUAL_TYPE, 2, 8, 256), AT_END);
    assert_int_equal(queries, 0);
    const tunemul_tune_options options = {
        .struct_size = sizeof options, .max_batch = 1, .passes = 1};
    ASSERT_OK(tunemul_tune(context, &(tunemul_shape){USUAL_TYPE, 8, 256}, 1, &options));
    assert_true(queries == 1 && has_backend(context, "opencl"));
    assert_int_equal(builds, 0);
    tunemul_destroy(context);
}

static int builds_of_a_matmul(cl_device_info changed) {
    load_driver(NULL);
    tm_cl.GetProgramInfo = real_cl.GetProgramInfo;
    tm_cl.CreateProgramWithSource = counted_source;
    if (changed) pretend_text(changed, "another");
    builds = 0;
    tunemul_context *context = open_opencl();
    for (int i = 0; i < 2; i++)
        check_multiply(context, dense_layout(USUAL_TYPE, 1, 8, 256), AT_END);
    assert_int_equal(warnings, 0);
    tunemul_destroy(context);
    return builds;
}

static void programs_are_cached_by_device_and_driver(void **state) {
    (void)state;
    assert_int_equal(builds_of_a_matmul(0), 1);
    assert_int_equal(builds_of_a_matmul(0), 0);
    glob_t entries;
    REQUIRE(glob(".cache/tunemul/opencl/*", 0, NULL, &entries) == 0 && entries.gl_pathc == 1);
    FILE *entry = fopen(entries.gl_pathv[0], "r+e");
    REQUIRE(entry && fseek(entry, 200, SEEK_SET) == 0 && fputs("damage", entry) >= 0 &&
            fclose(entry) == 0);
    globfree(&entries);
    assert_int_equal(builds_of_a_matmul(0), 1);
    assert_int_equal(builds_of_a_matmul(0), 0);
    assert_int_equal(builds_of_a_matmul(CL_DEVICE_NAME), 1);
    assert_int_equal(builds_of_a_matmul(CL_DRIVER_VERSION), 1);
}

static void a_kernel_beyond_the_device_leaves_its_matmuls_to_a_smaller_one(void **state) {
    (void)state;
    load_driver(NULL);
    pretend_number(CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU);
    tm_cl.GetKernelWorkGroupInfo = small_groups;
    tm_cl.EnqueueNDRangeKernel = failing_start;
    calls_left = 2;
    tunemul_context *context = open_opencl();
    for (int i = 0; i < 2; i++)
        check_multiply(context, dense_layout(USUAL_TYPE, 1, 8, 256), AT_END);
    assert_true(calls_left == 0 && warnings == 1);
    ASSERT_CONTAINS(last_warning, "opencl/fused-32x4-1x2 is not used for q4_K");
    tunemul_destroy(context);
}

static void when_timed_a_kernel_that_does_not_start_fails_alone(void **state) {
    (void)state;
    load_driver(NULL);
    tm_cl.EnqueueNDRangeKernel = failing_start;
    calls_left = 0;
    tunemul_context *context = open_opencl();
    problem problem = problem_open(dense_layout(USUAL_TYPE, 1, 8, 256), AT_END);
    _Alignas(TM_CACHE_LINE) char workspace[1024];
    double seconds[TUNEMUL_STAGES] = {0};
    ASSERT_FAILS(tm_run(opencl_strategy(context, "fused-32x4-1x2"), &problem.product,
                        &context->tuner.threads, workspace, seconds),
                 TUNEMUL_FAILED, "out of resources");
    assert_int_equal(warnings, 1);
    warnings = 0;
    calls_left = 2;
    check_both_ways(opencl_strategy(context, "fused-64x1-1x4"), problem.product);
    assert_int_equal(calls_left, 0);
    problem_close(&problem);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(a_device_that_does_not_open),
        TEST(a_failed_build),
        TEST(exhausted_memory),
        TEST(only_what_is_free_of_a_card_is_used),
        TEST(a_device_lost_midway),
        TEST(the_child_of_a_fork_does_not_open_the_device),
        TEST(when_timed_a_kernel_beyond_the_device_fails_alone),
        TEST(nothing_is_loaded_or_compiled_before_it_is_needed),
        TEST(programs_are_cached_by_device_and_driver),
        TEST(a_kernel_beyond_the_device_leaves_its_matmuls_to_a_smaller_one),
        TEST(when_timed_a_kernel_that_does_not_start_fails_alone),
    };
    return RUN_TESTS(tests, argc, argv);
}
