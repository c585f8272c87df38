// The choice of a microarchitecture's table.
#include <stdlib.h>

#include "devices/cpu/driver.h"
#include "support_strategies.h"

static const char *found(const char *name, unsigned amd_family, tm_isa isa) {
    const tm_core *core;
    ASSERT_OK(tm_find_core(name, amd_family, isa, &core));
    return core->name;
}

static void each_family_gets_its_table(void **state) {
    (void)state;
    assert_string_equal(found(NULL, 0, TM_ISA_AMX), "xeon");
    assert_string_equal(found(NULL, 0, TM_ISA_AVXVNNI), "generic");
    assert_string_equal(found(NULL, 21, TM_ISA_AVX2), "generic");
    assert_string_equal(found(NULL, 23, TM_ISA_AVX2), "zen3");
    assert_string_equal(found(NULL, 25, TM_ISA_AVX2), "zen3");
    assert_string_equal(found(NULL, 25, TM_ISA_AVX512BF16), "zen4");
    assert_string_equal(found(NULL, 26, TM_ISA_AVX512BF16), "zen5");
    assert_string_equal(found("Zen5", 25, TM_ISA_AVX2), "zen5");
}

static void the_setting_chooses_a_table_or_gets_the_list(void **state) {
    (void)state;
    setenv("TUNEMUL_CPU", "zen5", 1);
    tunemul_context *context = open_context((tunemul_options){0});
    assert_string_equal(tm_cpu_core(&context->tuner.strategies)->name, "zen5");
    tunemul_destroy(context);
    setenv("TUNEMUL_CPU", "pentium", 1);
    ASSERT_FAILS(tunemul_create(NULL, &context), TUNEMUL_INVALID,
                 "TUNEMUL_CPU takes generic, xeon, zen3, zen4, zen5");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(each_family_gets_its_table),
        TEST(the_setting_chooses_a_table_or_gets_the_list),
    };
    clear_settings();
    return RUN_TESTS(tests, argc, argv);
}
