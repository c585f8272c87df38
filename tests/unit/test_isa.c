// The choice of an instruction set, on simulated CPUs.
#include "ggml/build.h"
#include "machine/features.h"
#include "support.h"

enum {
    AVX2 = 1 << TM_ISA_AVX2,
    AVXVNNI = 1 << TM_ISA_AVXVNNI,
    AVX512 = 1 << TM_ISA_AVX512,
    AVX512VNNI = 1 << TM_ISA_AVX512VNNI,
    AVX512BF16 = 1 << TM_ISA_AVX512BF16,
    AMX = 1 << TM_ISA_AMX,
    DOTPROD = 1 << TM_ISA_DOTPROD,
    I8MM = 1 << TM_ISA_I8MM,

    ALDER_LAKE = AVX2 | AVXVNNI,
    SKYLAKE = AVX2 | AVX512,
    ICE_LAKE = SKYLAKE | AVX512VNNI,
    SAPPHIRE_RAPIDS = ICE_LAKE | AVXVNNI,
    ZEN_4 = ICE_LAKE | AVX512BF16,
    NEOVERSE_V1 = DOTPROD | I8MM,
};

static int extensions;

// The linker then leaves the library's own out.
bool tm_cpu_has_extension(tm_isa isa) { return extensions >> isa & 1; }
unsigned tm_amd_family(void) { return 0; }
bool tm_cpu_ask_name(tm_cpu_name *name) { return !name; }

static void assert_detects(int cpu, const char *ceiling, const char *wanted) {
    tm_isa isa;
    extensions = cpu;
    set_case("extensions %#x, ceiling %s", (unsigned)cpu, ceiling ? ceiling : "none");
    ASSERT_OK(tm_isa_detect(ceiling, &isa));
    assert_string_equal(tm_isa_name(isa), wanted);
    clear_case();
}

static void each_cpu_gets_its_best(void **state) {
    (void)state;
    assert_detects(0, NULL, "generic");
    assert_detects(AVX2, NULL, "avx2");
    assert_detects(ALDER_LAKE, NULL, "avxvnni");
    assert_detects(SKYLAKE, NULL, "avx512");
    assert_detects(SKYLAKE | AVXVNNI, NULL, "avx512");
    assert_detects(ICE_LAKE, NULL, "avx512vnni");
    assert_detects(SAPPHIRE_RAPIDS, NULL, "avx512vnni");
    assert_detects(SAPPHIRE_RAPIDS | AMX, NULL, "amx");
    assert_detects(ZEN_4, NULL, "avx512bf16");
    assert_detects(DOTPROD, NULL, "dotprod");
    assert_detects(NEOVERSE_V1, NULL, "i8mm");
}

// As where a hypervisor hides some.
static void an_extension_needs_all_that_it_extends(void **state) {
    (void)state;
    assert_detects(SAPPHIRE_RAPIDS & ~AVX2, NULL, "generic");
    assert_detects(SAPPHIRE_RAPIDS & ~AVX512, NULL, "avxvnni");
    assert_detects(ICE_LAKE & ~AVX512, NULL, "avx2");
    assert_detects(I8MM, NULL, "generic");
}

static void a_ceiling_allows_only_what_it_includes(void **state) {
    (void)state;
    assert_detects(SAPPHIRE_RAPIDS | AMX, "avx512vnni", "avx512vnni");
    assert_detects(SAPPHIRE_RAPIDS, "avx512", "avx512");
    assert_detects(SAPPHIRE_RAPIDS, "AvxVnni", "avxvnni");
    assert_detects(SAPPHIRE_RAPIDS, "avx2", "avx2");
    assert_detects(SAPPHIRE_RAPIDS, "generic", "generic");
    assert_detects(ZEN_4, "avx512vnni", "avx512vnni");
    assert_detects(SKYLAKE, "avx512vnni", "avx512");
    assert_detects(ICE_LAKE, "avxvnni", "avx2");
    assert_detects(ALDER_LAKE, "avx512vnni", "avx2");
    assert_detects(NEOVERSE_V1, "dotprod", "dotprod");
    assert_detects(DOTPROD, "i8mm", "dotprod");
    assert_detects(SAPPHIRE_RAPIDS, "i8mm", "generic");
    assert_detects(NEOVERSE_V1, "avx2", "generic");
}

static void an_unknown_ceiling_gets_the_list(void **state) {
    (void)state;
    tm_isa isa;
    ASSERT_FAILS(tm_isa_detect("sve", &isa), TUNEMUL_INVALID,
                 "generic, avx2, avxvnni, avx512, avx512vnni, avx512bf16, amx, dotprod, i8mm");
}

static void a_set_includes_itself_and_what_it_extends(void **state) {
    (void)state;
    static const int included[TM_ISA_COUNT] = {
        [TM_ISA_AVX2] = AVX2,           [TM_ISA_AVXVNNI] = ALDER_LAKE, [TM_ISA_AVX512] = SKYLAKE,
        [TM_ISA_AVX512VNNI] = ICE_LAKE, [TM_ISA_AVX512BF16] = ZEN_4,   [TM_ISA_DOTPROD] = DOTPROD,
        [TM_ISA_I8MM] = NEOVERSE_V1,    [TM_ISA_AMX] = ICE_LAKE | AMX};
    for (tm_isa isa = TM_ISA_GENERIC; isa < TM_ISA_COUNT; isa++) {
        for (tm_isa other = TM_ISA_GENERIC; other < TM_ISA_COUNT; other++) {
            set_case("%s and %s", tm_isa_name(isa), tm_isa_name(other));
            assert_int_equal(tm_isa_includes(isa, other),
                             other == TM_ISA_GENERIC || (included[isa] >> other & 1));
        }
    }
    clear_case();
}

static void an_unmeasured_set_falls_back_on_the_best_measured_one(void **state) {
    (void)state;
    for (tm_isa isa = TM_ISA_GENERIC; isa < TM_ISA_COUNT; isa++) {
        const bool is_arm = isa == TM_ISA_DOTPROD || isa == TM_ISA_I8MM;
        assert_int_equal(tm_isa_measured(isa), is_arm              ? TM_ISA_GENERIC
                                               : isa == TM_ISA_AMX ? TM_ISA_AVX512VNNI
                                                                   : isa);
    }
}

static void a_host_feature_is_matched_only_by_kernels_that_use_as_much(void **state) {
    (void)state;
    static const struct {
        const char *feature;
        int matched_by;
    } cases[] = {{"AVX_VNNI", AVXVNNI | AVX512VNNI | AVX512BF16 | AMX},
                 {"AVX512", AVX512 | AVX512VNNI | AVX512BF16 | AMX},
                 {"AVX512_VNNI", AVX512VNNI | AVX512BF16 | AMX},
                 {"AVX512_VBMI", AVX512VNNI | AVX512BF16 | AMX},
                 {"AVX512_BF16", AVX512VNNI | AVX512BF16 | AMX},
                 {"AMX_INT8", 0},
                 {"AVX10", 0},
                 {"NEON", 0},
                 {"AVX2", ~0},
                 {"OPENMP", ~0}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        for (tm_isa isa = TM_ISA_GENERIC; isa < TM_ISA_COUNT; isa++) {
            set_case("%s against %s", cases[i].feature, tm_isa_name(isa));
            assert_int_equal(!tm_ggml_is_unmatched(cases[i].feature, isa),
                             cases[i].matched_by >> isa & 1);
        }
    }
    clear_case();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(each_cpu_gets_its_best),
        TEST(an_extension_needs_all_that_it_extends),
        TEST(a_ceiling_allows_only_what_it_includes),
        TEST(an_unknown_ceiling_gets_the_list),
        TEST(a_set_includes_itself_and_what_it_extends),
        TEST(an_unmeasured_set_falls_back_on_the_best_measured_one),
        TEST(a_host_feature_is_matched_only_by_kernels_that_use_as_much),
    };
    return RUN_TESTS(tests, argc, argv);
}
