// The choice of a microarchitecture's table.
#include <stdlib.h>

#include "machine/cores.h"
#include "support.h"

static const char *found(const char *name, unsigned amd_family) {
    const tm_core *core;
    ASSERT_OK(tm_find_core(name, amd_family, &core));
    return core->name;
}

static void each_family_gets_its_table(void **state) {
    (void)state;
    assert_string_equal(found(NULL, 0), "generic");
    assert_string_equal(found(NULL, 21), "generic");
    assert_string_equal(found(NULL, 23), "zen3");
    assert_string_equal(found(NULL, 25), "zen3");
    assert_string_equal(found(NULL, 26), "zen5");
    assert_string_equal(found("Zen5", 25), "zen5");
}

static void the_setting_chooses_a_table_or_gets_the_list(void **state) {
    (void)state;
    setenv("TUNEMUL_CPU", "zen5", 1);
    assert_string_equal(tm_this_core()->name, "zen5");
    setenv("TUNEMUL_CPU", "pentium", 1);
    tunemul_context *context;
    ASSERT_FAILS(tunemul_create(NULL, &context), TUNEMUL_INVALID,
                 "TUNEMUL_CPU takes generic, zen3, zen5");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(each_family_gets_its_table),
        TEST(the_setting_chooses_a_table_or_gets_the_list),
    };
    clear_settings();
    return RUN_TESTS(tests, argc, argv);
}
