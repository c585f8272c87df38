// What is known of this machine's speed, and the choices that follow from it.
#pragma once

#include "backends/run.h"
#include "base/log.h"
#include "tune/selector.h"
#include "tune/tables.h"

typedef struct tm_tuner {
    tm_machine machine;
    tm_threads threads;
    tm_logger logger;
    tm_strategies strategies;
    char store[TM_PATH_BYTES]; // "" to keep timings in memory only
    json_t *fingerprint;
    tm_core untuned_core; // without a name if the CPU backend is off
    tm_tuned_table table; // the one in use
    tm_timings_list timings;
    tm_selector selector;          // points into the timings: refresh after any change to them
    tm_selector resident_selector; // likewise, and empty without a device
    double compile_seconds;        // spent by devices while tuning so far
} tm_tuner;

tunemul_status tm_tuner_refresh(tm_tuner *tuner);

// On failure nothing changes.
tunemul_status tm_tuner_add_strategy(tm_tuner *tuner, const tm_strategy *strategy);

// Once the backends are open, and before the store is read.
void tm_tuner_start_table(tm_tuner *tuner);

// Saves it, and uses it from now on.
tunemul_status tm_tuner_keep_table(tm_tuner *tuner, const tm_tuned_table *table);

// Before tuning. Finds a damaged or read-only store, and takes in what others have measured.
tunemul_status tm_tuner_prepare_store(tm_tuner *tuner);

// Takes the store's table and timings in place of those in memory. On failure nothing changes.
tunemul_status tm_tuner_load(tm_tuner *tuner);

// For a tuner that will only choose: also takes what tm_store_timings borrows, if the store opens.
tunemul_status tm_tuner_borrow(tm_tuner *tuner);

// The selected strategy or, if that declines the matmul, the default. NULL if none accepts it.
const tm_strategy *tm_tuner_strategy(const tm_tuner *tuner, const tunemul_product *product,
                                     size_t *workspace_bytes);

// The strategy that is selected if the weights are in its device's memory. NULL if that is none.
const tm_strategy *tm_tuner_resident_strategy(const tm_tuner *tuner, const tunemul_product *product,
                                              size_t *workspace_bytes);

void tm_tuner_free(tm_tuner *tuner);
