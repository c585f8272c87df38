// A profile from JSON, which a person or a later release may have written.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/json.h"
#include "profiler/format/schema.h"

// Far beyond any real profile: they bound the memory and the time that a false one takes.
static const tm_json_limits limits = {.bytes = 32 << 20, .values = 1 << 19};
enum { MOST_NODES = 256, MOST_MIB_IN_MEMORY = 64 };

// Within these, no product of a few values overflows.
static const double least_rate = 1e-15, greatest_rate = 1e15;
enum { LONGEST_SIDE = INT32_MAX };

// Messages start with the key, and gain its path on the way out.
static tunemul_status must_be(const char *key, const char *what) {
    return TM_FAIL(TUNEMUL_DAMAGED, "%s must be %s", key, what);
}

// A null counts as no value.
static const json_t *value_of(const json_t *json, const char *key) {
    const json_t *value = json_object_get(json, key);
    return json_is_null(value) ? NULL : value;
}

static tunemul_status read_text(const json_t *json, const char *key, bool required, char *text,
                                size_t size) {
    const json_t *value = value_of(json, key);
    if (value && !json_is_string(value)) return must_be(key, "a string");
    if (value) tm_set_text(text, size, json_string_value(value));
    return required && text[0] == '\0' ? must_be(key, "given") : TUNEMUL_OK;
}

// Some tools write 16000000000 as 1.6e10.
static bool read_whole(const json_t *value, int64_t *whole) {
    const double number = json_number_value(value);
    if (json_is_integer(value)) *whole = json_integer_value(value);
    else if (json_is_real(value) && fabs(number) < 0x1p63 && number == floor(number))
        *whole = (int64_t)number;
    else return false;
    return true;
}

static tunemul_status read_count(const json_t *value, const tm_field *field, int64_t *count) {
    *count = field->kind == TM_FIELD_COUNT ? TM_UNKNOWN : 0;
    if (!value && !field->required) return TUNEMUL_OK;
    if (!read_whole(value, count) || *count < field->required)
        return must_be(field->key,
                       field->required ? "a whole number above 0" : "a whole number, 0 or more");
    const bool is_side = field->kind == TM_FIELD_DETAIL;
    return is_side && *count > LONGEST_SIDE ? must_be(field->key, "below 2^31") : TUNEMUL_OK;
}

static tunemul_status read_rate(const json_t *json, const tm_field *field, tm_rate *rate) {
    char key[TM_NAME_BYTES];
    const json_t *median = value_of(json, field->key);
    if (!median) {
        TM_TRY(read_text(json, tm_field_key(field, "missing", key), false, rate->missing,
                         sizeof rate->missing));
        if (json_object_get(json, field->key) && rate->missing[0] == '\0')
            tm_rate_miss(rate, "the profile does not say why");
        return TUNEMUL_OK;
    }
    rate->median = json_number_value(median);
    if (!tm_rate_is_known(rate)) return must_be(field->key, "a number above 0, or null");
    if (rate->median < least_rate || rate->median > greatest_rate)
        return must_be(field->key, "from 1e-15 to 1e15");
    const json_t *spread = value_of(json, tm_field_key(field, "spread", key));
    rate->spread = spread ? json_number_value(spread) : NAN;
    if (spread && (!json_is_number(spread) || rate->spread < 0))
        return must_be(key, "a number that is not negative");
    return TUNEMUL_OK;
}

// NOLINTBEGIN(misc-no-recursion): no deeper than the tables
// `room` is the memory that lists may still take.
static tunemul_status read_fields(const json_t *json, const tm_field *fields, void *object,
                                  size_t *room);

static tunemul_status read_object(const json_t *json, const char *key, const tm_field *fields,
                                  void *object, size_t *room) {
    if (json && !json_is_object(json)) return must_be(key, "an object");
    if (!json && fields->kind == TM_FIELD_MISSING)
        tm_set_text((char *)object + fields->offset, fields->bytes, "the profile does not have it");
    const tunemul_status status = read_fields(json, fields, object, room);
    if (status != TUNEMUL_DAMAGED) return status;
    return TM_FAIL(status, "%s.%s", key, tunemul_last_error());
}

static tunemul_status take_room(const tm_field *field, const void *object, size_t added,
                                size_t *room) {
    size_t count; // nodes may have come from other files
    tm_field_items(field, object, &count);
    const size_t most = field == tm_profile_fields ? MOST_NODES : TM_MOST_PROFILE_ITEMS;
    if (count + added > most)
        return TM_FAIL(TUNEMUL_DAMAGED, "%s must have at most %zu items", field->key, most);
    if (added * field->bytes > *room)
        return TM_FAIL(TUNEMUL_DAMAGED, "%s would make it take over %d MiB of memory", field->key,
                       MOST_MIB_IN_MEMORY);
    *room -= added * field->bytes;
    return TUNEMUL_OK;
}

static tunemul_status read_list(const json_t *list, const tm_field *field, void *object,
                                size_t *room) {
    if (list && !json_is_array(list)) return must_be(field->key, "an array");
    TM_TRY(take_room(field, object, json_array_size(list), room));
    for (size_t i = 0; i < json_array_size(list); i++) {
        char key[2 * TM_NAME_BYTES];
        snprintf(key, sizeof key, "%s[%zu]", field->key, i);
        void *item = tm_field_add_item(field, object);
        if (!item) return TM_OUT_OF_MEMORY();
        TM_TRY(read_object(json_array_get(list, i), key, field->fields, item, room));
    }
    return TUNEMUL_OK;
}

static tunemul_status read_field(const json_t *json, const tm_field *field, void *object,
                                 size_t *room) {
    const json_t *value = value_of(json, field->key);
    void *member = (char *)object + field->offset;
    switch (field->kind) {
    case TM_FIELD_TEXT:
    case TM_FIELD_MISSING:
        return read_text(json, field->key, field->required, member, field->bytes);
    case TM_FIELD_FLAG:
        *(bool *)member = json_is_true(value);
        return !value || json_is_boolean(value) ? TUNEMUL_OK : must_be(field->key, "true or false");
    case TM_FIELD_COUNT:
    case TM_FIELD_DETAIL: return read_count(value, field, member);
    case TM_FIELD_RATE: return read_rate(json, field, member);
    case TM_FIELD_OBJECT: return read_object(value, field->key, field->fields, member, room);
    case TM_FIELD_LIST: return read_list(value, field, object, room);
    default: return TUNEMUL_OK;
    }
}

static tunemul_status read_fields(const json_t *json, const tm_field *fields, void *object,
                                  size_t *room) {
    for (const tm_field *field = fields; field->key; field++)
        TM_TRY(read_field(json, field, object, room));
    // Values that someone filled in count for more than the note that they left beside them.
    if (fields->kind == TM_FIELD_MISSING)
        for (const tm_field *field = fields + 1; field->key; field++)
            if (value_of(json, field->key)) *((char *)object + fields->offset) = '\0';
    return TUNEMUL_OK;
}
// NOLINTEND(misc-no-recursion)

static tunemul_status check_version(const json_t *stated) {
    int64_t version = 0;
    if (read_whole(stated, &version) && version >= 1 && version <= TM_PROFILE_VERSION)
        return TUNEMUL_OK;
    char text[TM_NAME_BYTES] = "";
    if (stated) json_dumpb(stated, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_COMPACT);
    return TM_FAIL(version > TM_PROFILE_VERSION ? TUNEMUL_NEWER : TUNEMUL_DAMAGED,
                   "it has %s%s%s, and this release reads version %d",
                   stated ? "version " : "no version", text,
                   json_is_string(stated) ? " in quotes" : "", TM_PROFILE_VERSION);
}

static tunemul_status read_document(const json_t *document, tunemul_profile **profile) {
    TM_TRY(check_version(json_object_get(document, "version")));
    if (json_array_size(json_object_get(document, "nodes")) == 0)
        return TM_FAIL(TUNEMUL_DAMAGED, "it has no nodes");
    if (!*profile) *profile = calloc(1, sizeof **profile);
    if (!*profile) return TM_OUT_OF_MEMORY();
    size_t room = MOST_MIB_IN_MEMORY << 20;
    return read_fields(document, tm_profile_fields, *profile, &room);
}

static tunemul_status add_nodes(const char *text, size_t bytes, tunemul_profile **profile) {
    json_t *document;
    TM_TRY(tm_json_parse(text, bytes, limits, JSON_REJECT_DUPLICATES, &document));
    const tunemul_status status = read_document(document, profile);
    json_decref(document);
    return status;
}

tunemul_status tunemul_profile_parse(const char *json, size_t bytes, tunemul_profile **profile) {
    if (!profile) return TM_FAIL(TUNEMUL_INVALID, "there is nowhere to put the profile");
    *profile = NULL;
    if (!json) return TM_FAIL(TUNEMUL_INVALID, "the JSON is NULL");
    const tunemul_status status = add_nodes(json, bytes, profile);
    if (status == TUNEMUL_OK) return status;
    tunemul_profile_free(*profile);
    *profile = NULL;
    return TM_FAIL(status, "cannot read the profile: %s", tunemul_last_error());
}

static tunemul_status add_stream(FILE *file, tunemul_profile **profile) {
    char *text;
    size_t bytes;
    tunemul_status status = tm_json_read_text(file, limits, &text, &bytes);
    if (status == TUNEMUL_OK) status = add_nodes(text, bytes, profile);
    free(text);
    return status;
}

tunemul_status tm_profile_load(const char *path, tunemul_profile **profile) {
    const bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : tm_file_open(path, TM_FILE_READ);
    const tunemul_status status =
        file ? add_stream(file, profile) : TM_FAIL(TUNEMUL_IO, "%s", strerror(errno));
    if (file && !is_input) fclose(file);
    if (status == TUNEMUL_OK) return status;
    return TM_FAIL(status, "cannot read the profile %s: %s", path, tunemul_last_error());
}
