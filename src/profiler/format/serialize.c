// A profile as JSON.
#include <math.h>

#include "base/json.h"
#include "base/unicode.h"
#include "profiler/format/schema.h"

enum { FORMAT = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9) };

// Takes over `value`, which is NULL if memory ran out.
static bool put(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

// A path or a driver's name may be any bytes.
static json_t *string_of(const char *given) {
    char text[TM_PATH_BYTES];
    TM_SET_TEXT(text, given);
    tm_make_valid(text);
    return json_string(text);
}

static bool put_rate(json_t *json, const tm_field *field, const tm_rate *rate) {
    char key[TM_NAME_BYTES];
    if (tm_rate_is_known(rate))
        return put(json, field->key, json_real(rate->median)) &&
               put(json, tm_field_key(field, "spread", key),
                   isfinite(rate->spread) ? json_real(rate->spread) : json_null());
    return rate->missing[0] == '\0' ||
           (put(json, field->key, json_null()) &&
            put(json, tm_field_key(field, "missing", key), string_of(rate->missing)));
}

// NOLINTBEGIN(misc-no-recursion): no deeper than the tables
static bool put_fields(json_t *json, const tm_field *fields, const void *object);

static bool put_list(json_t *json, const tm_field *field, const void *object) {
    size_t count;
    const char *items = tm_field_items(field, object, &count);
    if (count == 0 && field->omits_empty) return true;
    json_t *list = json_array();
    if (!put(json, field->key, list)) return false;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_object();
        if (json_array_append_new(list, item) != 0 ||
            !put_fields(item, field->fields, items + i * field->bytes))
            return false;
    }
    return true;
}

static bool put_field(json_t *json, const tm_field *field, const void *object) {
    const void *member = (const char *)object + field->offset;
    const int64_t *count = member;
    switch (field->kind) {
    case TM_FIELD_TEXT:
    case TM_FIELD_MISSING:
        return *(const char *)member == '\0' || put(json, field->key, string_of(member));
    case TM_FIELD_FLAG: return put(json, field->key, json_boolean(*(const bool *)member));
    case TM_FIELD_COUNT:
        return put(json, field->key, *count == TM_UNKNOWN ? json_null() : json_integer(*count));
    case TM_FIELD_DETAIL: return *count == 0 || put(json, field->key, json_integer(*count));
    case TM_FIELD_RATE: return put_rate(json, field, member);
    case TM_FIELD_OBJECT:
        return put(json, field->key, json_object()) &&
               put_fields(json_object_get(json, field->key), field->fields, member);
    case TM_FIELD_LIST: return put_list(json, field, object);
    default: return put(json, field->key, json_array());
    }
}

static bool put_fields(json_t *json, const tm_field *fields, const void *object) {
    for (const tm_field *field = fields; field->key; field++) {
        if (!put_field(json, field, object)) return false;
        if (field->kind == TM_FIELD_MISSING && json_object_get(json, field->key)) break;
    }
    return true;
}
// NOLINTEND(misc-no-recursion)

json_t *tm_profile_document(const tunemul_profile *profile) {
    json_t *document = json_pack("{si}", "version", TM_PROFILE_VERSION);
    if (document && put_fields(document, tm_profile_fields, profile)) return document;
    json_decref(document);
    (void)TM_OUT_OF_MEMORY();
    return NULL;
}

tunemul_status tunemul_profile_serialize(const tunemul_profile *profile, char **json) {
    if (!json) return TM_FAIL(TUNEMUL_INVALID, "there is nowhere to put the JSON");
    *json = NULL;
    if (!profile) return TM_FAIL(TUNEMUL_INVALID, "the profile is NULL");
    json_t *document = tm_profile_document(profile);
    const tunemul_status status =
        document ? tm_json_write_text(document, FORMAT, json) : TUNEMUL_NO_MEMORY;
    json_decref(document);
    return status;
}
