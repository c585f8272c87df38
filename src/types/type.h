// What the rest of the library knows of a weight encoding.
#pragma once

#include "base/text.h"
#include "types/half.h"

// No block is longer, and every block's length is a power of two.
enum { TM_MAX_BLOCK_VALUES = 256, TM_MAX_BLOCK_BYTES = 292 };

// A floating-point field of a block. Every other bit of a block may take any value.
typedef struct tm_float_field {
    uint8_t offset;
    uint8_t exponent_bits; // 0 ends the list
    uint8_t fraction_bits; // with 0 the field has no sign either
    int8_t usual_exponent; // the power of two that gives weights of a trained model's size
    bool is_scattered;     // over the top four bits of as many 16-bit words as it takes
} tm_float_field;

#define TM_HALF_FIELD(block, member, exponent)                                                     \
    { offsetof(block, member), 5, 10, exponent, false }
#define TM_SINGLE_FIELD(block, member, exponent)                                                   \
    { offsetof(block, member), 8, 23, exponent, false }

typedef struct tm_type {
    tunemul_type id;
    tm_float_field floats[4];
    const char *name;
    int64_t block_values, block_bytes;
    // NULL for a type that is only listed. `blocks` has no alignment.
    void (*decode)(const void *restrict blocks, int64_t count, float *restrict values);
} tm_type;

// The types that can be multiplied, and those of them that ggml has too. Each ends with NULL.
extern const tm_type *const tm_all_types[];
extern const tm_type *const tm_types[];

// These also find the types that are only listed. NULL if there is none.
const tm_type *tm_type_find(tunemul_type id);
const tm_type *tm_type_named(const char *name);

// The type's name or, written to `label`, one such as "type_99" for an unknown number.
const char *tm_type_label(tunemul_type id, char label[TM_NAME_BYTES]);

// These find only types that can be multiplied, and otherwise say why not.
tunemul_status tm_type_require(tunemul_type id, const tm_type **type);
tunemul_status tm_type_parse(const char *name, const tm_type **type);

// Fails unless `count` is a whole number of blocks. `what` names the count in the message.
tunemul_status tm_type_check_length(const tm_type *type, int64_t count, const char *what);

// TM_TOO_LARGE on overflow.
int64_t tm_row_bytes(const tm_type *type, int64_t values);

static inline bool tm_is_quantized(const tm_type *type) { return type->block_values > 1; }

// Other numbers must never pass to or from ggml, which indexes its tables by them.
static inline bool tm_is_ggml_type(tunemul_type id) { return id >= 0; }
