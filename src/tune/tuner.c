#include "tune/tuner.h"

#include <stdlib.h>

#include "backends/kernel_table.h"

tunemul_status tm_tuner_refresh(tm_tuner *tuner) {
    tm_timings_bind(&tuner->timings, &tuner->strategies);
    tm_selector_free(&tuner->resident_selector);
    TM_TRY(tm_selector_build(&tuner->selector, &tuner->strategies, &tuner->timings, NULL));
    for (size_t i = 0; i < tuner->strategies.count; i++)
        if (tuner->strategies.items[i]->device)
            return tm_selector_build_resident(&tuner->resident_selector, &tuner->strategies,
                                              &tuner->timings);
    return TUNEMUL_OK;
}

tunemul_status tm_tuner_add_strategy(tm_tuner *tuner, const tm_strategy *strategy) {
    TM_TRY(tm_strategies_add(&tuner->strategies, strategy));
    tm_selector before = tuner->selector, resident_before = tuner->resident_selector;
    tuner->selector = tuner->resident_selector = (tm_selector){0};
    const tunemul_status status = tm_tuner_refresh(tuner);
    if (status == TUNEMUL_OK) {
        tm_selector_free(&before);
        tm_selector_free(&resident_before);
    } else {
        free(tuner->strategies.items[--tuner->strategies.count]);
        tm_timings_bind(&tuner->timings, &tuner->strategies);
        tm_selector_free(&tuner->selector);
        tuner->selector = before;
        tuner->resident_selector = resident_before;
    }
    return status;
}

static tunemul_status read_store(const tm_tuner *tuner, bool borrows, tm_timings_list *timings,
                                 tm_tuned_table *table) {
    json_t *document;
    tunemul_status status = tm_store_open(tuner->store, &document);
    if (status == TUNEMUL_OK && tuner->untuned_core.name)
        status = tm_table_read(document, &tuner->machine, &tuner->untuned_core, table);
    if (status == TUNEMUL_OK)
        status = tm_store_timings(document, tuner->fingerprint, borrows, timings);
    json_decref(document);
    return status;
}

static tunemul_status use_table(tm_tuner *tuner, const tm_tuned_table *table) {
    tuner->table = *table;
    tm_cpu_set_core(&tuner->strategies, &tuner->machine, &table->core);
    return tm_tuner_refresh(tuner);
}

static tunemul_status load(tm_tuner *tuner, bool borrows) {
    if (tuner->store[0] == '\0') return TUNEMUL_OK;
    tm_timings_list loaded = {0};
    tm_tuned_table table = tuner->table;
    TM_TRY(read_store(tuner, borrows, &loaded, &table));
    tm_timings_list_free(&tuner->timings);
    tuner->timings = loaded;
    return use_table(tuner, &table);
}

void tm_tuner_start_table(tm_tuner *tuner) {
    const tm_core *core = tm_cpu_core(&tuner->strategies);
    if (core) tuner->untuned_core = *core;
    tuner->table =
        (tm_tuned_table){tuner->untuned_core, .prompt_speedup = 1, .generation_speedup = 1};
}

tunemul_status tm_tuner_keep_table(tm_tuner *tuner, const tm_tuned_table *table) {
    if (tuner->store[0] != '\0') TM_TRY(tm_table_save(tuner->store, &tuner->machine, table));
    return use_table(tuner, table);
}

tunemul_status tm_tuner_prepare_store(tm_tuner *tuner) {
    if (tuner->store[0] == '\0') return TUNEMUL_OK;
    TM_TRY(tm_tuner_load(tuner));
    tm_store_lock lock;
    TM_TRY(tm_store_lock_take(tuner->store, &lock));
    tm_store_lock_release(&lock);
    return TUNEMUL_OK;
}

tunemul_status tm_tuner_load(tm_tuner *tuner) { return load(tuner, false); }

tunemul_status tm_tuner_borrow(tm_tuner *tuner) {
    const tunemul_status status = load(tuner, true);
    return tuner->selector.slots ? TUNEMUL_OK : status;
}

const tm_strategy *tm_tuner_strategy(const tm_tuner *tuner, const tunemul_product *product,
                                     size_t *workspace_bytes) {
    const tunemul_shape shape = {product->type, product->n, product->k};
    const tm_strategy *strategy = tm_select(&tuner->selector, shape, tm_product_rows(product));
    if (strategy && tm_strategy_accepts(strategy, product, workspace_bytes)) return strategy;
    strategy = tm_default_strategy(&tuner->strategies, product, NULL);
    return strategy && tm_strategy_accepts(strategy, product, workspace_bytes) ? strategy : NULL;
}

const tm_strategy *tm_tuner_resident_strategy(const tm_tuner *tuner, const tunemul_product *product,
                                              size_t *workspace_bytes) {
    const tunemul_shape shape = {product->type, product->n, product->k};
    const tm_strategy *strategy =
        tm_select(&tuner->resident_selector, shape, tm_product_rows(product));
    if (!strategy || !strategy->device) return NULL;
    if (strategy->resident_twin) strategy = strategy->resident_twin;
    return tm_strategy_accepts(strategy, product, workspace_bytes) ? strategy : NULL;
}

void tm_tuner_free(tm_tuner *tuner) {
    tm_selector_free(&tuner->resident_selector);
    tm_selector_free(&tuner->selector);
    tm_timings_list_free(&tuner->timings);
    tm_strategies_free(&tuner->strategies);
    json_decref(tuner->fingerprint);
}
