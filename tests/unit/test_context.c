// Options, and the environment variables that stand in for them.
#include <stdlib.h>

#include "devices/blas/library.h"
#include "support_problem.h"
#include "support_tuning.h"

static const tunemul_shape shape = {TUNEMUL_Q4_0, 32, 32};

static void assert_selects(tunemul_options options, const char *part) {
    tunemul_context *context = open_context(options);
    ASSERT_CONTAINS(tunemul_select(context, shape, 1), part);
    ASSERT_CONTAINS(tunemul_select(context, shape, 1000), part);
    tunemul_destroy(context);
}

static void assert_refused(tunemul_options options, tunemul_status status, const char *cause) {
    options.struct_size = sizeof options;
    tunemul_context *context;
    ASSERT_FAILS(tunemul_create(&options, &context), status, cause);
    assert_null(context);
}

static void options_come_before_variables(void **state) {
    (void)state;
    setenv("TUNEMUL_ISA", "Generic", 1);
    setenv("TUNEMUL_BACKENDS", " blas, CPU\r\n", 1);
    assert_selects((tunemul_options){0}, "cpu/generic");
    setenv("TUNEMUL_ISA", "mmx", 1);
    setenv("TUNEMUL_BACKENDS", "abacus", 1);
    assert_refused((tunemul_options){.backends = "cpu"}, TUNEMUL_INVALID, "'mmx'");
    assert_refused((tunemul_options){.isa = "generic"}, TUNEMUL_INVALID, "'abacus'");
    assert_selects((tunemul_options){.isa = "generic", .backends = "cpu", .threads = 5}, "/t5");
    setenv("TUNEMUL_ISA", "", 1);
    setenv("TUNEMUL_BACKENDS", "", 1);
    assert_selects((tunemul_options){0}, "cpu/");
}

static void bad_options_are_named(void **state) {
    (void)state;
    static char long_path[TM_PATH_BYTES + 1];
    memset(long_path, 'a', TM_PATH_BYTES);
    assert_refused((tunemul_options){.threads = -1}, TUNEMUL_INVALID, "-1 threads");
    assert_refused((tunemul_options){.threads = 1025}, TUNEMUL_INVALID, "1024");
    assert_refused((tunemul_options){.backends = ""}, TUNEMUL_INVALID, "empty");
    assert_refused((tunemul_options){.backends = long_path}, TUNEMUL_INVALID, "are cpu, blas");
    assert_refused((tunemul_options){.isa = "avx"}, TUNEMUL_INVALID, "generic, avx2");
    assert_refused((tunemul_options){.store = long_path}, TUNEMUL_INVALID, "too long");
}

static void a_missing_blas_costs_only_its_backend(void **state) {
    (void)state;
    static const char *const libraries[][2] = {{"./absent.so", "absent.so"},
                                               {"libm.so.6", "cblas_sgemm"}};
    for (size_t i = 0; i < TM_COUNT(libraries); i++) {
        setenv("TUNEMUL_BLAS", libraries[i][0], 1);
        assert_selects((tunemul_options){.backends = "blas,cpu"}, "cpu/");
        assert_refused((tunemul_options){.backends = "blas"}, TUNEMUL_UNSUPPORTED, libraries[i][1]);
    }
}

static void blas_gets_its_thread_count_back(void **state) {
    (void)state;
    tm_blas blas;
    char description[256];
    if (tm_blas_load(&blas, description, sizeof description) != TUNEMUL_OK || !blas.set_threads) {
        skip();
        return;
    }
    blas.set_threads(2);
    const int before = blas.get_threads();
    tunemul_context *context = open_context((tunemul_options){.backends = "blas"});
    check_multiply(context, dense_layout(TUNEMUL_Q4_0, 3, 5, 32), AT_END);
    assert_int_equal(blas.get_threads(), before);
    tunemul_destroy(context);
}

static void the_log_level_comes_from_the_environment(void **state) {
    (void)state;
    static const struct {
        const char *level;
        bool warns, informs, traces;
    } cases[] = {{"off", false, false, false},
                 {"", true, false, false},
                 {"loud", true, false, false},
                 {"INFO", true, true, false},
                 {"debug", true, true, true}};
    write_file(STORE, "{");
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        setenv("TUNEMUL_LOG", cases[i].level, 1);
        tunemul_context *context = open_tuner(STORE);
        check_multiply(context, dense_layout(shape.type, 1, shape.n, shape.k), AT_END);
        assert_int_equal(strstr(messages, "damaged") != NULL, cases[i].warns);
        assert_int_equal(strstr(messages, "shapes tuned") != NULL, cases[i].informs);
        assert_int_equal(strstr(messages, "32x32 at batch 1") != NULL, cases[i].traces);
        if (strcmp(cases[i].level, "loud") == 0) ASSERT_CONTAINS(messages, "TUNEMUL_LOG is 'loud'");
        tunemul_destroy(context);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(options_come_before_variables),
        TEST(bad_options_are_named),
        TEST(a_missing_blas_costs_only_its_backend),
        TEST(blas_gets_its_thread_count_back),
        TEST(the_log_level_comes_from_the_environment),
    };
    return RUN_TESTS(tests, argc, argv);
}
