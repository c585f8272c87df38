#include "support_opencl.h"

#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>

tm_opencl_functions real_cl;
int warnings;
char last_warning[1024];

static struct answer {
    cl_device_info what;
    uint64_t number;
    const char *text;
} answers[8];
static size_t answer_count;

// PoCL's compiler leaks, and the sanitizer chooses the name.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
TUNEMUL_API const char *__lsan_default_suppressions(void) {
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\nleak:liboclgrind\n";
}

// PoCL compiles a program a second time if it is asked for its binary.
static cl_int no_binary(cl_program program, cl_program_info what, size_t bytes, void *value,
                        size_t *written) {
    (void)program, (void)what, (void)bytes, (void)value, (void)written;
    return CL_INVALID_VALUE;
}

void load_driver(const char *driver) {
    driver = tm_setting(driver, "TUNEMUL_TEST_ICD");
    setenv("OCL_ICD_VENDORS", driver ? driver : "pocl.icd", 1);
    setenv("POCL_CACHE_DIR", POCL_CACHE, 0);
    ASSERT_OK(tm_opencl_load());
    if (!real_cl.GetDeviceInfo) real_cl = tm_cl;
    tm_cl = real_cl;
    tm_cl.GetProgramInfo = no_binary;
    use_real_gemms();
    answer_count = 0;
    warnings = 0;
}

static void note_warning(void *user, tunemul_log_level level, const char *message) {
    (void)user;
    if (level != TUNEMUL_LOG_WARNING) return;
    warnings++;
    snprintf(last_warning, sizeof last_warning, "%s", message);
}

tunemul_context *open_opencl(void) {
    return open_context((tunemul_options){.backends = "opencl", .log = note_warning});
}

const tm_strategy *opencl_strategy(const tunemul_context *context, const char *method) {
    char name[TM_NAME_BYTES];
    snprintf(name, sizeof name, "opencl/%s/streamed", method);
    return tm_strategies_find(&context->tuner.strategies, TM_ANY_TYPE, name);
}

void check_both_ways(const tm_strategy *strategy, tunemul_product layout) {
    REQUIRE(strategy);
    set_case("%s on %s, M %d, N %d, K %d", strategy->name, tunemul_type_name(layout.type),
             (int)layout.m, (int)layout.n, (int)layout.k);
    problem problem = problem_open(layout, AT_END);
    problem_solve(&problem, INDEPENDENT_ERRORS);
    run_strategy(strategy, &problem.product, AT_END);
    problem_check(&problem);
    tunemul_packed packed = {0};
    ASSERT_OK(strategy->device->keep(strategy->device, &problem.product, &packed.resident));
    problem.product.packed = &packed;
    memset(problem.w.data, 0xff, (size_t)problem.w.bytes);
    run_strategy(strategy->resident_twin, &problem.product, AT_END);
    problem_check(&problem);
    tm_resident_free(packed.resident);
    problem_close(&problem);
    if (warnings > 0) FAIL("%s", last_warning);
    clear_case();
}

static cl_int answer(cl_device_id id, cl_device_info what, size_t bytes, void *value,
                     size_t *written) {
    for (const struct answer *given = answers; given < answers + answer_count; given++) {
        if (given->what != what) continue;
        if (given->text) snprintf(value, bytes, "%s", given->text);
        else memcpy(value, &given->number, sizeof given->number);
        return CL_SUCCESS;
    }
    return real_cl.GetDeviceInfo(id, what, bytes, value, written);
}

static void pretend(struct answer given) {
    REQUIRE(answer_count < TM_COUNT(answers));
    answers[answer_count++] = given;
    tm_cl.GetDeviceInfo = answer;
}

void pretend_number(cl_device_info what, uint64_t number) {
    pretend((struct answer){what, number, NULL});
}
void pretend_text(cl_device_info what, const char *text) {
    pretend((struct answer){what, 0, text});
}
