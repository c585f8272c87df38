// Choosing among OpenCL's devices, and doing without a driver.
#include <stdlib.h>

#include "devices/opencl/devices.h"
#include "support_problem.h"

static tm_opencl_info devices[] = {
    {0, 0, "Portable", "Xeon", .kind = "cpu", .is_cpu = true},
    {1, -1, "Clover", .obstacle = "the platform has no device"},
    {2, 0, "Intel Graphics", "UHD 630", .kind = "gpu", .is_integrated = true},
    {3, 0, "Vendor", "Relic 100", .kind = "gpu", .obstacle = "it is older than OpenCL 1.2"},
    {3, 1, "Vendor", "Card 3060", .kind = "gpu"},
};

static tunemul_status choose(const char *platform, const char *device, size_t count,
                             const tm_opencl_info **chosen) {
    setenv("GGML_OPENCL_PLATFORM", platform, 1);
    setenv("GGML_OPENCL_DEVICE", device, 1);
    return tm_opencl_choose(&(tm_opencl_list){devices, count}, chosen);
}

static void the_variables_choose_and_a_gpu_is_preferred(void **state) {
    (void)state;
    static const struct {
        const char *platform, *device;
        size_t count;
        const char *name;
    } cases[] = {{"", "", 5, "Card 3060"},   {"", "", 4, "UHD 630"},      {"", "", 2, "Xeon"},
                 {"0", "", 5, "Xeon"},       {"intel", "", 5, "UHD 630"}, {"3", "", 5, "Card 3060"},
                 {"3", "1", 5, "Card 3060"}, {"", "1", 5, "UHD 630"},     {"", "630", 5, "UHD 630"},
                 {"", "XEON", 5, "Xeon"}};
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        const tm_opencl_info *chosen;
        ASSERT_OK(choose(cases[i].platform, cases[i].device, cases[i].count, &chosen));
        assert_string_equal(chosen->name, cases[i].name);
    }
}

static void a_wrong_choice_gets_the_valid_ones(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"4", "",
         "PLATFORM is '4'; the platforms are 0 (Portable), 1 (Clover), 2 (Intel Graphics), 3 "
         "(Vendor)"},
        {"vendor", "2", "DEVICE is '2'; the devices are 0 (Relic 100), 1 (Card 3060)"},
        {"", "-1", "the devices are 0 (Xeon), 1 (UHD 630), 2 (Relic 100), 3 (Card 3060)"},
        {"", "99999999999999999999", "the devices are"},
        {"clover", "0", "the chosen platform has no device; the platforms are 0 (Portable)"},
        {"", "relic", "Relic 100 cannot be used: it is older than OpenCL 1.2"}};
    const tm_opencl_info *chosen;
    for (size_t i = 0; i < TM_COUNT(cases); i++)
        ASSERT_FAILS(choose(cases[i][0], cases[i][1], TM_COUNT(devices), &chosen),
                     TUNEMUL_UNSUPPORTED, cases[i][2]);
}

static void count_warning(void *user, tunemul_log_level level, const char *message) {
    ASSERT_CONTAINS(message, "the opencl backend is not available");
    *(int *)user += level == TUNEMUL_LOG_WARNING;
}

static void no_driver_costs_only_this_backend(void **state) {
    (void)state;
    int warnings = 0;
    tunemul_options options = {sizeof options, .store = "", .backends = "opencl,cpu",
                               .log = count_warning, .user = &warnings};
    tunemul_context *context = open_context(options);
    check_multiply(context, dense_layout(TUNEMUL_Q4_0, 3, 5, 32), AT_END);
    assert_int_equal(warnings, 1);
    tunemul_destroy(context);
    options.backends = "opencl";
    ASSERT_FAILS(tunemul_create(&options, &context), TUNEMUL_UNSUPPORTED, "OpenCL");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(the_variables_choose_and_a_gpu_is_preferred),
        TEST(a_wrong_choice_gets_the_valid_ones),
        TEST(no_driver_costs_only_this_backend),
    };
    return RUN_TESTS(tests, argc, argv);
}
