// Which JSON key holds which member of a profile. Writing, reading and freeing all follow it, so a
// new key is one member and one row. A reader skips the keys that it does not know, so that needs
// no new version.
#pragma once

#include "profiler/format/profile.h"

typedef enum tm_field_kind {
    TM_FIELD_TEXT,    // left out if empty
    TM_FIELD_MISSING, // text; if it is not empty, its object has no other key
    TM_FIELD_FLAG,
    TM_FIELD_COUNT,  // null for TM_UNKNOWN
    TM_FIELD_DETAIL, // a count that is left out if 0
    TM_FIELD_RATE,   // under its key, and that with "_spread" or "_missing"
    TM_FIELD_OBJECT,
    TM_FIELD_LIST
} tm_field_kind;

// Lists of these end with a NULL key.
typedef struct tm_field {
    const char *key;
    tm_field_kind kind;
    bool required, omits_empty; // the second is for a list
    size_t offset;
    size_t bytes;                  // of text, or of a list's item
    size_t count_offset;           // of a list
    const struct tm_field *fields; // of an object, or of a list's item
} tm_field;

// Of a tunemul_profile.
extern const tm_field tm_profile_fields[];

// The items of `object`'s list, and their count.
char *tm_field_items(const tm_field *field, const void *object, size_t *count);

// A new, zeroed item at the end of that list. NULL if memory ran out.
void *tm_field_add_item(const tm_field *field, void *object);

// "read_gbps" and "spread" give "read_gbps_spread".
const char *tm_field_key(const tm_field *field, const char *suffix, char key[TM_NAME_BYTES]);
