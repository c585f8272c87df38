#include "support_variant.h"

#include "base/process.h"
#include "support.h"

bool find_variant(tm_isa *variant) {
    const char *name = tm_setting(NULL, "TUNEMUL_TEST_VARIANT");
    if (!name) return false;
    for (*variant = TM_ISA_GENERIC; *variant < TM_ISA_COUNT; ++*variant)
        if (strcmp(name, tm_isa_name(*variant)) == 0) return true;
    FAIL("TUNEMUL_TEST_VARIANT is '%s', which is no instruction set", name);
}

bool is_variant_run(void) {
    tm_isa variant;
    return find_variant(&variant);
}

tm_isa detect_isa(void) {
    tm_isa isa, variant;
    ASSERT_OK(tm_isa_detect(NULL, &isa));
    if (find_variant(&variant) && isa != variant)
        FAIL("%s was detected, not %s", tm_isa_name(isa), tm_isa_name(variant));
    return isa;
}
