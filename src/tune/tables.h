// A tuned kernel table, as the store keeps it.
#pragma once

#include "tune/settings.h"
#include "tune/store.h"

typedef struct tm_tuned_table {
    tm_core core;
    double prompt_speedup, generation_speedup; // on the tuner's own layers, over the untuned table
    tunemul_effort effort;
    bool is_complete; // a search has run to its end, undisturbed
    int steps;        // that a search had taken when it was cut short
} tm_tuned_table;

// The table that was tuned from `untuned` on this CPU, at any thread count, or else a copy of that.
// `document` may be NULL. A value that this release would not have chosen is passed over.
tunemul_status tm_table_read(const json_t *document, const tm_machine *machine,
                             const tm_core *untuned, tm_tuned_table *table);
tunemul_status tm_table_save(const char *path, const tm_machine *machine,
                             const tm_tuned_table *table);
