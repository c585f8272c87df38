// Which cases a profile times.
#pragma once

#include "machine/machine.h"
#include "model/parts.h"
#include "profiler/rounds.h"

// Room for every type that a file can have, and more.
enum { TM_MOST_TYPES = 64 };

typedef struct tm_wanted_type {
    tunemul_shape shape;
    bool optional;
} tm_wanted_type;

typedef struct tm_heads {
    int64_t count, kv_count, length;
} tm_heads;

typedef struct tm_wishes {
    const tm_machine *machine;
    tm_wanted_type types[TM_MOST_TYPES];
    size_t type_count;
    tm_heads heads;       // the model's, or all 0
    int64_t longest_side; // of any rows of X or Y
    bool experts;
} tm_wishes;

// `types` is NULL for all, and `parts` if there is no model.
void tm_wishes_make(const tm_machine *machine, const tunemul_type *types, size_t count,
                    const tm_model *model, const tm_parts *parts, tm_wishes *wishes);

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
