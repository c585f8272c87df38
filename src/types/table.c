#include <inttypes.h>
#include <stdio.h>

#include "base/size.h"
#include "base/text.h"
#include "types/list.h"
#include "types/type.h"

#define SKIP TM_SKIP_TYPE
#define DECLARE(name, ...) extern const tm_type tm_type_##name;
#define ADDRESS(name, ...) &tm_type_##name,
#define DESCRIBE(number, text, values, bytes)                                                      \
    {.id = (number), .name = (text), .block_values = (values), .block_bytes = (bytes)},
TM_GGML_TYPES(DECLARE, DECLARE, SKIP, )
TM_GGJT_TYPES(DECLARE, )
const tm_type *const tm_all_types[] = {TM_GGML_TYPES(ADDRESS, ADDRESS, SKIP, )
                                           TM_GGJT_TYPES(ADDRESS, ) NULL};
const tm_type *const tm_types[] = {TM_GGML_TYPES(ADDRESS, ADDRESS, SKIP, ) NULL};
static const tm_type listed_types[] = {TM_GGML_TYPES(SKIP, SKIP, DESCRIBE, )};

const tm_type *tm_type_find(tunemul_type id) {
    for (const tm_type *const *type = tm_all_types; *type; type++)
        if ((*type)->id == id) return *type;
    for (size_t i = 0; i < TM_COUNT(listed_types); i++)
        if (listed_types[i].id == id) return &listed_types[i];
    return NULL;
}

const tm_type *tm_type_named(const char *name) {
    for (const tm_type *const *type = tm_all_types; *type; type++)
        if (tm_strcasecmp((*type)->name, name) == 0) return *type;
    for (size_t i = 0; i < TM_COUNT(listed_types); i++)
        if (tm_strcasecmp(listed_types[i].name, name) == 0) return &listed_types[i];
    return NULL;
}

const char *tm_type_label(tunemul_type id, char label[TM_NAME_BYTES]) {
    const tm_type *type = tm_type_find(id);
    if (type) return type->name;
    snprintf(label, TM_NAME_BYTES, "type_%" PRIu32, (uint32_t)id);
    return label;
}

tunemul_status tm_type_require(tunemul_type id, const tm_type **type) {
    *type = tm_type_find(id);
    if (!*type) return TM_FAIL(TUNEMUL_UNSUPPORTED, "type number %d is unknown", id);
    if (!(*type)->decode)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "type %s cannot be multiplied", (*type)->name);
    return TUNEMUL_OK;
}

tunemul_status tm_type_parse(const char *name, const tm_type **type) {
    *type = tm_type_named(name);
    if (*type && (*type)->decode) return TUNEMUL_OK;
    char names[384] = "";
    for (const tm_type *const *known = tm_all_types; *known; known++)
        tm_append_item(names, sizeof names, (*known)->name);
    if (*type)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "type %s cannot be multiplied; these can: %s",
                       (*type)->name, names);
    return TM_FAIL(TUNEMUL_INVALID, "unknown type '%s'; the types are %s", name, names);
}

tunemul_status tm_type_check_length(const tm_type *type, int64_t count, const char *what) {
    if (count < 0) return TM_FAIL(TUNEMUL_INVALID, "%s is negative: %" PRId64, what, count);
    if ((count & (type->block_values - 1)) == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "%s is %" PRId64 ", but %s needs a multiple of %" PRId64, what,
                   count, type->name, type->block_values);
}

int64_t tm_row_bytes(const tm_type *type, int64_t values) {
    if (values == TM_TOO_LARGE) return TM_TOO_LARGE;
    return tm_mul(values / type->block_values, type->block_bytes);
}

const char *tunemul_type_name(tunemul_type type) {
    const tm_type *found = tm_type_find(type);
    return found ? found->name : NULL;
}

int64_t tunemul_block_values(tunemul_type type) {
    const tm_type *found = tm_type_find(type);
    return found ? found->block_values : 0;
}

int64_t tunemul_block_bytes(tunemul_type type) {
    const tm_type *found = tm_type_find(type);
    return found ? found->block_bytes : 0;
}

tunemul_status tunemul_decode(tunemul_type type, const void *weights, int64_t count,
                              float *values) {
    const tm_type *found;
    TM_TRY(tm_type_require(type, &found));
    TM_TRY(tm_type_check_length(found, count, "the count"));
    if (count == 0) return TUNEMUL_OK;
    if (!weights || !values) return TM_FAIL(TUNEMUL_INVALID, "the weights or the values are NULL");
    found->decode(weights, count / found->block_values, values);
    return TUNEMUL_OK;
}
