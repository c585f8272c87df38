// Which types count as having kernels, with a made-up list of those.
#include "kernels/fast_types.h"
#include "kernels/matmul.h"
#include "support.h"

static void dot(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride, int rows,
                float *totals) {
    (void)w, (void)k, (void)x, (void)x_unit_stride, (void)rows, (void)totals;
}

static void tile(const void *unpacked, const void *x, int64_t count, int rows, float *totals,
                 const tm_upcoming *upcoming) {
    (void)unpacked, (void)x, (void)count, (void)rows, (void)totals, (void)upcoming;
}

// The linker then leaves the library's own out.
const tm_kernel *const tm_kernels[] = {
    &(tm_kernel){.type = TUNEMUL_Q4_0, .isa = TM_ISA_AVX2, .dot = dot},
    &(tm_kernel){.type = TUNEMUL_Q4_0, .isa = TM_ISA_AVX512, .tile = tile},
    &(tm_kernel){.type = TUNEMUL_Q5_0, .isa = TM_ISA_AVX2, .dot = dot},
    &(tm_kernel){.type = TUNEMUL_Q8_0, .isa = TM_ISA_AVX2, .tile = tile},
    &(tm_kernel){.type = TM_ANY_TYPE, .isa = TM_ISA_GENERIC, .dot = dot},
    &(tm_kernel){.type = TM_ANY_TYPE, .isa = TM_ISA_GENERIC, .tile = tile},
    NULL};

static void a_type_needs_a_kernel_of_each_family(void **state) {
    (void)state;
    assert_true(tm_has_fast_kernels(TUNEMUL_Q4_0));
    assert_false(tm_has_fast_kernels(TUNEMUL_Q5_0));
    assert_false(tm_has_fast_kernels(TUNEMUL_Q8_0));
    assert_false(tm_has_fast_kernels(TUNEMUL_F32));
}

static void both_must_run_on_the_cpu(void **state) {
    (void)state;
    assert_true(tm_has_own_kernels(TUNEMUL_Q4_0, TM_ISA_AVX512VNNI));
    assert_false(tm_has_own_kernels(TUNEMUL_Q4_0, TM_ISA_AVX2));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(a_type_needs_a_kernel_of_each_family),
        TEST(both_must_run_on_the_cpu),
    };
    return RUN_TESTS(tests, argc, argv);
}
