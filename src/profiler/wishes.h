// The types, shapes and heads that a profile is to measure.
#pragma once

#include "machine/machine.h"
#include "model/parts.h"

// Of a product that is timed. A longer one is cut.
enum { TM_LONGEST_SIDE = 16384 };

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
    const tm_machine *machine; // NULL for an RPC server
    tm_wanted_type types[TM_MOST_TYPES];
    size_t type_count;
    tm_heads heads;       // the model's, or all 0
    int64_t longest_side; // of any rows of X or Y
    bool experts;
} tm_wishes;

// `types` is NULL for all, and `parts` if there is no model.
void tm_wishes_make(const tm_machine *machine, const tunemul_type *types, size_t count,
                    const tm_model *model, const tm_parts *parts, tm_wishes *wishes);

// NULL if the type is not wanted.
const tm_wanted_type *tm_find_wish(const tm_wishes *wishes, tunemul_type type);
