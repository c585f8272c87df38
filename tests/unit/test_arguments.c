// A mistake in a call gets a status, and a message that names it.
#include <math.h>
#include <stdlib.h>

#include "base/structs.h"
#include "support_tuning.h"

static const uint8_t w[4 * 2 * 18];
static const float x[4 * 3 * 64];
static float y[4 * 3 * 4];
static const tunemul_shape shape = {TUNEMUL_Q4_0, 4, 64};

static tunemul_product good_product(void) {
    return tunemul_dense_product(TUNEMUL_Q4_0, 3, 4, 64, w, x, y);
}

static void check_refused(tunemul_context *context, tunemul_product product, tunemul_status status,
                          const char *cause) {
    set_case("%s", cause);
    tunemul_packed *packed;
    ASSERT_FAILS(tunemul_query(context, &product, NULL), status, cause);
    ASSERT_FAILS(tunemul_multiply(context, &product, NULL, 0), status, cause);
    ASSERT_FAILS(tunemul_pack(context, &product, &packed), status, cause);
    assert_null(packed);
    clear_case();
}

static void bad_sizes_and_strides(void **state) {
    (void)state;
    tunemul_product product;
    const struct {
        int64_t *field, value;
        const char *cause;
    } cases[] = {
        {&product.m, -1, "M is -1"},
        {&product.n, -1, "N is -1"},
        {&product.k, -32, "K is negative"},
        {&product.k, 65, "K is 65, but q4_0 needs a multiple of 32"},
        {&product.m, INT64_MAX, "X is too large"},
        {&product.n, INT64_MAX, "W is too large"},
        {&product.k, INT64_MAX - 31, "W is too large"},
        {&product.batches[1], -1, "batch dimension 1"},
        {&product.batches[0], INT64_MAX, "too large"},
        {&product.batches[0], 2, "Y make its elements coincide"},
        {&product.w_batches[0], 0, "batch dimension 0"},
        {&product.w_batches[1], 2, "cannot be broadcast"},
        {&product.w_strides.row, INT64_MIN, "W is too large"},
        {&product.x_strides.row, 258, "X is 258 bytes"},
        {&product.y_strides.element, 6, "Y is 6 bytes"},
        {&product.y_strides.row, 12, "coincide"},
        {&product.y_strides.element, 0, "coincide"},
        {&product.y_strides.element, 16, "coincide"},
        {&product.y_strides.element, -32, "coincide"},
    };
    tunemul_context *context = open_tuner("");
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        product = good_product();
        *cases[i].field = cases[i].value;
        check_refused(context, product, TUNEMUL_INVALID, cases[i].cause);
    }
    tunemul_destroy(context);
}

static void y_is_refused_exactly_when_rows_and_columns_collide(void **state) {
    (void)state;
    tunemul_context *context = open_tuner("");
    tunemul_product product = good_product();
    for (int64_t element = -9; element <= 9; element++) {
        for (int64_t row = -9; row <= 9; row++) {
            bool used[100] = {0}, collide = false;
            for (int64_t i = 0; i < product.m * product.n; i++) {
                bool *place = &used[50 + i / product.n * row + i % product.n * element];
                collide |= *place;
                *place = true;
            }
            product.y_strides = (tunemul_strides){.element = 4 * element, .row = 4 * row};
            assert_int_equal(tunemul_query(context, &product, NULL),
                             collide ? TUNEMUL_INVALID : TUNEMUL_OK);
        }
    }
    tunemul_destroy(context);
}

static void bad_types(void **state) {
    (void)state;
    static const struct {
        tunemul_type type;
        const char *cause;
    } cases[] = {{15, "q8_K cannot be multiplied"}, {4, "4 is unknown"}, {-1, "-1 is unknown"}};
    tunemul_context *context = open_tuner("");
    for (size_t i = 0; i < TM_COUNT(cases); i++) {
        const tunemul_shape odd = {cases[i].type, 4, 256};
        const char *cause = cases[i].cause;
        check_refused(context, tunemul_dense_product(odd.type, 1, 4, 256, w, x, y),
                      TUNEMUL_UNSUPPORTED, cause);
        ASSERT_FAILS(tunemul_decode(odd.type, w, 0, y), TUNEMUL_UNSUPPORTED, cause);
        ASSERT_FAILS(tunemul_tune(context, &odd, 1, NULL), TUNEMUL_UNSUPPORTED, cause);
        assert_null(tunemul_select(context, odd, 1));
        ASSERT_CONTAINS(tunemul_last_error(), cause);
    }
    assert_null(tunemul_type_name(4));
    assert_int_equal(tunemul_block_values(4) + tunemul_block_bytes(4), 0);
    ASSERT_FAILS(tunemul_decode(TUNEMUL_Q4_0, w, 33, y), TUNEMUL_INVALID, "multiple of 32");
    tunemul_destroy(context);
}

static void bad_pointers(void **state) {
    (void)state;
    tunemul_context *context = open_tuner("");
    tunemul_product products[] = {good_product(), good_product(), good_product(), good_product()};
    products[0].w = products[1].x = products[2].y = NULL;
    products[3].x = (const float *)((const char *)x + 2);
    static const char *const causes[] = {"W is NULL", "X is NULL", "Y is NULL", "aligned"};
    for (size_t i = 0; i < TM_COUNT(products); i++) {
        ASSERT_OK(tunemul_query(context, &products[i], NULL));
        ASSERT_FAILS(tunemul_multiply(context, &products[i], NULL, 0), TUNEMUL_INVALID, causes[i]);
    }
    tunemul_packed *packed;
    double us[TUNEMUL_STAGES];
    const tunemul_status invalid = TUNEMUL_INVALID;
    ASSERT_FAILS(tunemul_pack(context, &products[0], &packed), invalid, "W is NULL");
    ASSERT_FAILS(tunemul_pack(context, &products[1], NULL), invalid, "nowhere");
    ASSERT_FAILS(tunemul_multiply(context, NULL, NULL, 0), invalid, "tunemul_product is NULL");
    ASSERT_FAILS(tunemul_register_strategy(context, NULL), invalid, "tunemul_strategy is NULL");
    ASSERT_FAILS(tunemul_tune(context, NULL, 1, NULL), invalid, "shapes are NULL");
    ASSERT_FAILS(tunemul_estimate(context, shape, 1, NULL, NULL), invalid, "place to go");
    ASSERT_FAILS(tunemul_decode(TUNEMUL_F32, NULL, 1, y), invalid, "NULL");
    ASSERT_FAILS(tunemul_create(NULL, NULL), invalid, "nowhere");
    tunemul_destroy(context);

    check_refused(NULL, good_product(), invalid, "context is NULL");
    ASSERT_FAILS(tunemul_register_strategy(NULL, NULL), invalid, "context is NULL");
    ASSERT_FAILS(tunemul_tune(NULL, &shape, 1, NULL), invalid, "context is NULL");
    ASSERT_FAILS(tunemul_estimate(NULL, shape, 1, NULL, us), invalid, "context is NULL");
    ASSERT_FAILS(tunemul_validate_store(NULL, NULL, NULL, NULL), invalid, "context is NULL");
    assert_null(tunemul_select(NULL, shape, 1));
    tunemul_destroy(NULL);
    tunemul_packed_free(NULL);
}

static void packed_weights_of_another_matmul(void **state) {
    (void)state;
    tunemul_context *context = open_tuner(""), *other = open_tuner("");
    tunemul_product product = good_product();
    tunemul_packed *packed, *again;
    ASSERT_OK(tunemul_pack(context, &product, &packed));
    product.packed = packed;
    ASSERT_FAILS(tunemul_pack(context, &product, &again), TUNEMUL_INVALID, "packed already");
    check_refused(other, product, TUNEMUL_INVALID, "another context");
    tunemul_product changed[] = {product, product, product, product};
    changed[0].type = TUNEMUL_Q4_1;
    changed[1].n = 3;
    changed[2].k = 32;
    changed[3].w_batches[1] = 2;
    for (size_t i = 0; i < TM_COUNT(changed); i++)
        check_refused(context, changed[i], TUNEMUL_INVALID, "another type, N, K or batches");
    tunemul_packed_free(packed);
    tunemul_destroy(context);
    tunemul_destroy(other);
}

// Each struct is tried as an earlier and as a later header would declare it.
static void struct_sizes(void **state) {
    (void)state;
    mock own = {.name = "own"};
    const tunemul_options options = {.struct_size = sizeof options, .store = ""};
    const tunemul_product product = good_product();
    const tunemul_strategy strategy = describe_mock(&own);
    const tunemul_tune_options tuning = {.struct_size = sizeof tuning};
    const size_t *const structs[] = {&options.struct_size, &product.struct_size,
                                     &strategy.struct_size, &tuning.struct_size};
    for (size_t kind = 0; kind < TM_COUNT(structs); kind++) {
        const size_t size = *structs[kind];
        const size_t sizes[] = {0, size - 1, SIZE_MAX, size + 8, size + 16};
        for (size_t i = 0; i < TM_COUNT(sizes); i++) {
            tunemul_context *context = open_tuner(""), *created = NULL;
            void *given = memcpy(allocate((int64_t)size + 16, 1), structs[kind], size);
            memcpy(given, &sizes[i], sizeof(size_t));
            ((char *)given)[size + 15] = 1;
            const tunemul_status status = kind == 0   ? tunemul_create(given, &created)
                                          : kind == 1 ? tunemul_multiply(context, given, NULL, 0)
                                          : kind == 2 ? tunemul_register_strategy(context, given)
                                                      : tunemul_tune(context, NULL, 0, given);
            if (i < 3) ASSERT_FAILS(status, TUNEMUL_INVALID, "struct_size");
            else if (i == 3) ASSERT_OK(status);
            else ASSERT_FAILS(status, TUNEMUL_UNSUPPORTED, "later release");
            free(given);
            tunemul_destroy(created);
            tunemul_destroy(context);
        }
    }
}

// The library passes its copy on, to itself and to strategies, so that must be of its own release.
static void copies_of_structs_are_whole(void **state) {
    (void)state;
    const tm_struct kind = {"sample", 2 * sizeof(size_t), 3 * sizeof(size_t)};
    const size_t earlier[] = {kind.first_size, 7}, later[] = {4 * sizeof(size_t), 7, 8, 0};
    size_t copy[3] = {1, 1, 1};
    ASSERT_OK(tm_read_struct(kind, copy, earlier));
    REQUIRE(copy[0] == kind.size && copy[1] == 7 && copy[2] == 0);
    ASSERT_OK(tm_read_struct(kind, copy, later));
    REQUIRE(copy[0] == kind.size && copy[1] == 7 && copy[2] == 8);
    const size_t half_a_field[] = {kind.size - 1, 7, 8};
    ASSERT_FAILS(tm_read_struct(kind, copy, half_a_field), TUNEMUL_INVALID, "struct_size");
}

static void bad_strategies(void **state) {
    (void)state;
    static const char *const causes[] = {"name",  "name",    "name",       "name", "`accepts`",
                                         "`run`", "compute", "-1 threads", "1025", "mode",
                                         "idle",  "backend", "already"};
    mock own = {.name = "own"};
    tunemul_context *context = open_tuner("");
    tunemul_strategy bad[TM_COUNT(causes)];
    for (size_t i = 0; i < TM_COUNT(bad); i++) bad[i] = describe_mock(&own);
    bad[0].name = NULL;
    bad[1].name = "";
    bad[2].name = "two words";
    bad[3].name = "0123456789012345678901234567890123456789012345678901234567890123";
    bad[4].accepts = NULL;
    bad[5].run = NULL;
    bad[6].stages[TUNEMUL_COMPUTE].mode = TUNEMUL_ABSENT;
    bad[7].threads = -1;
    bad[8].threads = 1025;
    bad[9].stages[TUNEMUL_FINISH].mode = (tunemul_mode)3;
    bad[10].stages[TUNEMUL_PREPARE].idle = (tunemul_idle)2;
    bad[11].stages[TUNEMUL_PREPARE].backend = NULL;
    bad[12].name = tunemul_select(context, shape, 1);
    for (size_t i = 0; i < TM_COUNT(bad); i++)
        ASSERT_FAILS(tunemul_register_strategy(context, &bad[i]), TUNEMUL_INVALID, causes[i]);
    register_mock(context, &own);
    tunemul_destroy(context);
}

static void bad_tuning_requests(void **state) {
    (void)state;
    static const struct {
        tunemul_tune_options options;
        const char *cause;
    } cases[] = {
        {{.effort = (tunemul_effort)2}, "tunemul_effort"},
        {{.max_batch = -1}, "batch"},
        {{.max_batch = 16385}, "16384"},
        {{.passes = -1}, "passes"},
        {{.passes = 1001}, "1000"},
        {{.budget_seconds = -1}, "budget"},
        {{.budget_seconds = NAN}, "budget"},
        {{.backends = ","}, "empty"},
        {{.backends = "cpu,abacus"}, "'abacus'"},
    };
    tunemul_context *context = open_tuner(STORE);
    for (size_t i = 0; i < TM_COUNT(cases); i++)
        ASSERT_FAILS(tune(context, shape, cases[i].options), TUNEMUL_INVALID, cases[i].cause);
    ASSERT_FAILS(tune(context, shape, (tunemul_tune_options){.backends = "blas"}),
                 TUNEMUL_UNSUPPORTED, "blas backend is not available");

    static const struct {
        tunemul_shape shape;
        const char *cause;
    } shapes[] = {{{TUNEMUL_F16, 0, 0}, "only one side"},
                  {{TUNEMUL_F16, -1, 8}, "negative"},
                  {{TUNEMUL_Q4_K, 8, 32}, "multiple of 256"},
                  {{TUNEMUL_F16, INT64_MAX, INT64_MAX}, "too large"}};
    double us[TUNEMUL_STAGES];
    for (size_t i = 0; i < TM_COUNT(shapes); i++) {
        const tunemul_shape pair[] = {shape, shapes[i].shape};
        ASSERT_FAILS(tunemul_tune(context, pair, 2, NULL), TUNEMUL_INVALID, shapes[i].cause);
        ASSERT_FAILS(tunemul_estimate(context, pair[1], 1, NULL, us), TUNEMUL_INVALID,
                     shapes[i].cause);
    }
    ASSERT_FAILS(tunemul_estimate(context, shape, 0, NULL, us), TUNEMUL_INVALID, "batch");
    ASSERT_FAILS(tunemul_estimate(context, shape, 1, "nobody", us), TUNEMUL_INVALID, "nobody");
    assert_null(tunemul_select(context, shape, -1));
    assert_false(file_exists(STORE));
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(bad_sizes_and_strides),
        TEST(y_is_refused_exactly_when_rows_and_columns_collide),
        TEST(bad_types),
        TEST(bad_pointers),
        TEST(packed_weights_of_another_matmul),
        TEST(struct_sizes),
        TEST(copies_of_structs_are_whole),
        TEST(bad_strategies),
        TEST(bad_tuning_requests),
    };
    return RUN_TESTS(tests, argc, argv);
}
