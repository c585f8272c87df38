// The steps that turn latent attention's compressed cache back into each head's keys and values.
#pragma once

#include "runtime/step.h"
#include "types/type.h"

typedef struct tm_cache_reading {
    const tm_type *type;
    int64_t length;
    bool is_indexed;
    int64_t stride; // between the rows that an index counts
} tm_cache_reading;

// Its rows are the floats, the cache's row or, if indexed, its first, and then the index. A
// negative one gives zeros.
tm_row_function tm_read_cache_row;

enum { TM_TRANSPOSED_ROWS = 16, TM_LONGEST_TRANSPOSED_ROW = 256 };

typedef struct tm_transposing {
    const tm_type *type;
    int64_t length;
    int64_t from_stride, to_stride;
} tm_transposing;

// Decodes TM_TRANSPOSED_ROWS rows of weights into as many columns of floats.
tm_row_function tm_transpose_weights;
