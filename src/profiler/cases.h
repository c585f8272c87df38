// Which cases a profile times.
#pragma once

#include "profiler/rounds.h"
#include "profiler/wishes.h"

// Start from zero. `items` is released with free().
typedef struct tm_cases {
    tm_case *items;
    size_t count;
    bool is_incomplete; // memory ran out
} tm_cases;

// These add cases that have no engine yet.
void tm_add_read_cases(tm_cases *cases, const tm_machine *machine);
void tm_add_lookup_case(tm_cases *cases, const tm_machine *machine, const tm_tensor *table);
void tm_add_device_cases(tm_cases *cases, const tm_wishes *wishes, const tm_node *node,
                         size_t device);

// Gives the cases from `first` on an engine. Where that is NULL, they are missing for this reason.
void tm_assign_engine(tm_cases *cases, size_t first, tm_probe_engine *engine, const char *reason);
