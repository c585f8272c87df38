// Few changes of bytes leave JSON that parses, so half of the mutations change a value instead.
#include <float.h>
#include <string.h>

#include "base/random.h"
#include "support.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);

typedef struct place {
    json_t *parent, *value;
    const char *key; // NULL in an array
    size_t index;
} place;

// Picks any of the values within, all being alike likely.
// NOLINTNEXTLINE(misc-no-recursion): Jansson limits the depth
static void pick(json_t *parent, tm_random *random, int64_t *seen, place *picked) {
    place at = {.parent = parent};
    json_object_foreach (parent, at.key, at.value) {
        if (tm_random_below(random, ++*seen) == 0) *picked = at;
        pick(at.value, random, seen, picked);
    }
    json_array_foreach (parent, at.index, at.value) {
        if (tm_random_below(random, ++*seen) == 0) *picked = at;
        pick(at.value, random, seen, picked);
    }
}

// An extreme of the same kind, or a copy of another value.
static json_t *stand_in(const json_t *value, const json_t *other, tm_random *random) {
    static const json_int_t integers[] = {
        0, 1, 2, 3, -1, 256, 16384, INT32_MAX, INT64_C(1) << 32, INT64_MAX};
    static const double reals[] = {0, 5e-324, 1e-15, 1e-3, 1, 1e15, 1e300, DBL_MAX, -1};
    const uint64_t bits = tm_random_bits(random), choice = bits / 8;
    if (bits % 8 == 0) return json_null();
    if (json_is_integer(value)) return json_integer(integers[choice % TM_COUNT(integers)]);
    if (json_is_real(value)) return json_real(reals[choice % TM_COUNT(reals)]);
    if (json_is_boolean(value)) return json_boolean(json_is_false(value));
    if (json_is_string(value) && bits % 8 < 3)
        return json_string("=\x1b[2J\xc2\x9b\xe2\x80\xae\xe2\x80\xac<%n");
    return json_deep_copy(other);
}

static void mutate(json_t *document, tm_random *random) {
    place at = {0}, other = {0};
    pick(document, random, &(int64_t){0}, &at);
    pick(document, random, &(int64_t){0}, &other);
    if (!at.value) return;
    const int64_t action = tm_random_below(random, 6);
    if (action == 0 && at.key) json_object_del(at.parent, at.key);
    else if (action == 0) json_array_remove(at.parent, at.index);
    else if (action == 1 && !at.key) json_array_append_new(at.parent, json_deep_copy(at.value));
    else if (action == 1 && other.key)
        json_object_set_new(at.parent, other.key, json_deep_copy(other.value));
    else if (at.key)
        json_object_set_new(at.parent, at.key, stand_in(at.value, other.value, random));
    else json_array_set_new(at.parent, at.index, stand_in(at.value, other.value, random));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
    json_t *document = seed % 2 ? json_loadb((const char *)data, bytes, 0, NULL) : NULL;
    if (document) mutate(document, &(tm_random){seed});
    const size_t needed = document ? json_dumpb(document, NULL, 0, JSON_COMPACT) : 0;
    bytes = needed > 0 && needed <= room ? json_dumpb(document, (char *)data, room, JSON_COMPACT)
                                         : LLVMFuzzerMutate(data, bytes, room);
    json_decref(document);
    return bytes;
}
