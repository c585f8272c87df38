// A tuned kernel table's way through the store.
#include <stdio.h>
#include <stdlib.h>

#include "devices/cpu/driver.h"
#include "search/search.h"
#include "support_strategies.h"

#define STORE "tables.json"

static tunemul_context *open_store(int64_t threads) {
    return open_context((tunemul_options){.threads = threads, .backends = "cpu", .store = STORE});
}

static const tm_core *table_of(const tunemul_context *context) {
    return tm_cpu_core(&context->tuner.strategies);
}

static void save_table(void) {
    remove(STORE);
    tunemul_context *context = open_store(2);
    tm_tuned_table table = {context->tuner.untuned_core, 1.25, 1.5, .is_complete = true};
    table.core.key_block = 32;
    table.core.narrow_up_to = 24;
    table.core.amx_from = 65;
    ASSERT_OK(tm_tuner_keep_table(&context->tuner, &table));
    assert_int_equal(table_of(context)->key_block, 32);
    tunemul_destroy(context);
}

static const tm_blocking *blocking_at(const tunemul_context *context, int64_t batch) {
    const tunemul_product product = dense_layout(TUNEMUL_Q4_K, batch, 512, 512);
    return tm_cpu_blocking(tm_tuner_strategy(&context->tuner, &product, NULL));
}

static void it_serves_every_shape_and_thread_count(void **state) {
    (void)state;
    save_table();
    tunemul_context *context = open_store(5);
    assert_int_equal(table_of(context)->key_block, 32);
    ASSERT_NEAR(context->tuner.table.prompt_speedup, 1.25, 0);
    const tm_isa isa = context->tuner.machine.isa;
    REQUIRE(isa == TM_ISA_GENERIC ||
            (!blocking_at(context, 24)->is_wide && blocking_at(context, 25)->is_wide));
    assert_int_not_equal(blocking_at(context, 64)->kernel->isa, TM_ISA_AMX);
    assert_int_equal(blocking_at(context, 65)->kernel->isa == TM_ISA_AMX, isa == TM_ISA_AMX);
    tm_search_outcome outcome;
    ASSERT_OK(tm_tune_machine(&context->tuner, &(tunemul_tune_options){0}, &outcome));
    assert_int_equal(outcome, isa == TM_ISA_GENERIC ? TM_SEARCH_NEEDLESS : TM_SEARCH_KNOWN);
    tunemul_destroy(context);
}

static void it_belongs_to_the_row_that_it_started_from(void **state) {
    (void)state;
    setenv("TUNEMUL_CPU", "zen3", 1);
    save_table();
    setenv("TUNEMUL_CPU", "zen5", 1);
    tunemul_context *context = open_store(2);
    REQUIRE(tm_same_settings(table_of(context), &context->tuner.untuned_core));
    assert_false(context->tuner.table.is_complete);
    tunemul_destroy(context);
    unsetenv("TUNEMUL_CPU");
}

// Some would make a kernel loop for ever, or overrun its scratch.
static void a_value_that_no_search_gives_is_passed_over(void **state) {
    (void)state;
    json_t *const values[] = {json_integer(-64), json_integer(3), json_integer(1LL << 40),
                              json_string("64"), json_null()};
    for (size_t i = 0; i < TM_COUNT(values); i++) {
        save_table();
        json_t *document = json_load_file(STORE, 0, NULL), *value;
        const json_t *entry = json_array_get(json_object_get(document, "tables"), 0);
        json_t *settings = json_object_get(json_object_get(entry, "tuned"), "settings");
        assert_int_equal(json_object_size(settings), TM_CORE_SETTINGS);
        const char *name;
        json_object_foreach (settings, name, value) json_object_set(settings, name, values[i]);
        assert_int_equal(json_dump_file(document, STORE, 0), 0);
        json_decref(document);
        json_decref(values[i]);
        tunemul_context *context = open_store(2);
        REQUIRE(tm_same_settings(table_of(context), &context->tuner.untuned_core));
        tunemul_destroy(context);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(it_serves_every_shape_and_thread_count),
        TEST(it_belongs_to_the_row_that_it_started_from),
        TEST(a_value_that_no_search_gives_is_passed_over),
    };
    clear_settings();
    return RUN_TESTS(tests, argc, argv);
}
