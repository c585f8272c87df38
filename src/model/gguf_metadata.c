#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "model/gguf.h"

// Longer text is passed over, as are arrays once this many items were kept.
enum { TEXT_BYTES = 256, MOST_KEPT_ITEMS = 1 << 18, DEEPEST_ARRAY = 8 };

// Of strings and arrays within arrays, which must be walked one by one. The largest vocabularies
// have about a million tokens and merges.
enum { MOST_WALKED_ITEMS = 1 << 23 };

// What is left of the items that may be kept, and walked.
typedef struct allowance {
    int64_t kept, walked;
} allowance;

typedef enum value_kind { UNSIGNED, SIGNED, REAL, STRING, ARRAY } value_kind;

typedef struct value_type {
    value_kind kind;
    int bytes; // for strings and arrays, the least
} value_type;

static tunemul_status read_type(tm_reader *reader, value_type *type) {
    static const value_type by_id[] = {{UNSIGNED, 1}, {SIGNED, 1}, {UNSIGNED, 2}, {SIGNED, 2},
                                       {UNSIGNED, 4}, {SIGNED, 4}, {REAL, 4},     {UNSIGNED, 1},
                                       {STRING, 8},   {ARRAY, 12}, {UNSIGNED, 8}, {SIGNED, 8},
                                       {REAL, 8}};
    int64_t id;
    TM_TRY(tm_read_size(reader, 4, &id));
    if (id >= (int64_t)TM_COUNT(by_id))
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged: the metadata has a value of unknown type %" PRId64
                       " before byte %" PRId64,
                       id, reader->position);
    *type = by_id[id];
    return TUNEMUL_OK;
}

// Text that does not fit comes back empty.
static tunemul_status read_text(tm_reader *reader, char text[TEXT_BYTES]) {
    int64_t length;
    TM_TRY(tm_read_size(reader, 8, &length));
    text[length < TEXT_BYTES ? length : 0] = '\0';
    return length < TEXT_BYTES ? tm_read_bytes(reader, text, length) : tm_read_past(reader, length);
}

static double real_of(uint64_t bits, int bytes) {
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return bytes == 4 ? narrow.value : wide.value;
}

// NULL if memory ran out.
static json_t *number_of(uint64_t bits, value_type type) {
    if (type.kind == REAL) {
        const double real = real_of(bits, type.bytes);
        return isfinite(real) ? json_real(real) : json_null();
    }
    if (type.kind == UNSIGNED) return json_integer(bits > INT64_MAX ? INT64_MAX : (int64_t)bits);
    const uint64_t sign = UINT64_C(1) << (8 * type.bytes - 1);
    return json_integer((int64_t)((bits ^ sign) - sign));
}

static tunemul_status read_array_start(tm_reader *reader, value_type *type, int64_t *count,
                                       allowance *left) {
    TM_TRY(read_type(reader, type));
    TM_TRY(tm_read_size(reader, 8, count));
    if (type->kind == STRING || type->kind == ARRAY) left->walked -= *count;
    if (left->walked < 0)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: its arrays hold over %d strings and arrays",
                       MOST_WALKED_ITEMS);
    return tm_reader_expect(reader, tm_mul(*count, type->bytes));
}

static tunemul_status skip_flat_items(tm_reader *reader, value_type type, int64_t count) {
    if (type.kind != STRING) return tm_read_past(reader, count * type.bytes);
    char unused[TEXT_BYTES];
    for (int64_t i = 0; i < count; i++) TM_TRY(read_text(reader, unused));
    return TUNEMUL_OK;
}

static tunemul_status skip_items(tm_reader *reader, value_type type, int64_t count,
                                 allowance *left) {
    int64_t arrays_left[DEEPEST_ARRAY];
    for (int depth = 0;;) {
        if (type.kind != ARRAY) TM_TRY(skip_flat_items(reader, type, count));
        else if (depth < DEEPEST_ARRAY) arrays_left[depth++] = count;
        else return TM_FAIL(TUNEMUL_DAMAGED, "damaged: the metadata nests arrays too deeply");
        while (depth > 0 && arrays_left[depth - 1] == 0) depth--;
        if (depth == 0) return TUNEMUL_OK;
        arrays_left[depth - 1]--;
        TM_TRY(read_array_start(reader, &type, &count, left));
    }
}

static tunemul_status keep(json_t *metadata, const char *key, json_t *value) {
    return json_object_set_new_nocheck(metadata, key, value) == 0 ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

static tunemul_status read_array(tm_reader *reader, const char *key, json_t *metadata,
                                 allowance *left) {
    value_type type;
    int64_t count;
    TM_TRY(read_array_start(reader, &type, &count, left));
    if (type.kind == STRING && strcmp(key, TM_MERGES_KEY) == 0)
        TM_TRY(keep(metadata, key, json_integer(count)));
    if (type.kind == STRING || type.kind == ARRAY || count > tm_min(TM_MAX_LAYERS, left->kept))
        return skip_items(reader, type, count, left);
    left->kept -= count;
    json_t *items = json_array();
    TM_TRY(keep(metadata, key, items));
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        TM_TRY(tm_read_bits(reader, type.bytes, &bits));
        if (json_array_append_new(items, number_of(bits, type)) != 0) return TM_OUT_OF_MEMORY();
    }
    return TUNEMUL_OK;
}

static tunemul_status read_pair(tm_reader *reader, json_t *metadata, allowance *left) {
    char key[TEXT_BYTES], text[TEXT_BYTES];
    value_type type;
    TM_TRY(read_text(reader, key));
    TM_TRY(read_type(reader, &type));
    if (type.kind == ARRAY) return read_array(reader, key, metadata, left);
    if (type.kind == STRING) {
        TM_TRY(read_text(reader, text));
        return text[0] ? keep(metadata, key, json_string_nocheck(text)) : TUNEMUL_OK;
    }
    uint64_t bits;
    TM_TRY(tm_read_bits(reader, type.bytes, &bits));
    return keep(metadata, key, number_of(bits, type));
}

tunemul_status tm_gguf_read_metadata(tm_reader *reader, int64_t count, json_t *metadata) {
    allowance left = {MOST_KEPT_ITEMS, MOST_WALKED_ITEMS};
    for (int64_t i = 0; i < count; i++) TM_TRY(read_pair(reader, metadata, &left));
    return TUNEMUL_OK;
}
