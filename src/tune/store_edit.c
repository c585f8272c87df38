// Changing a store, while other tuners may be doing so too.
#include "tune/store.h"
#include "tune/store_format.h"

// Adds an empty list if the key is missing. `object` is NULL if memory ran out.
static tunemul_status find_list(const char *path, json_t *object, const char *key, json_t **list) {
    if (!json_object_get(object, key) && json_object_set_new(object, key, json_array()) != 0)
        return TM_OUT_OF_MEMORY();
    *list = json_object_get(object, key);
    if (json_is_array(*list)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED, "the store %s is damaged: its %s are no list", path, key);
}

static tunemul_status find_entry(const char *path, json_t **document, const char *list,
                                 json_t *fingerprint, json_t **found) {
    if (!*document)
        *document = json_pack("{ss si s[]}", "format", "tunemul-store", "version", TM_STORE_VERSION,
                              "machines");
    json_t *entries, *entry = tm_store_entry(*document, list, fingerprint);
    TM_TRY(find_list(path, *document, list, &entries));
    if (!entry) {
        entry = json_object(); // json_copy would hide a failure, and leave a key out
        if (json_array_append_new(entries, entry) != 0 ||
            json_object_update(entry, fingerprint) != 0)
            return TM_OUT_OF_MEMORY();
    }
    *found = entry;
    return TUNEMUL_OK;
}

// Either a function that edits the entry's shapes, or a key's new value.
typedef struct change {
    tunemul_status (*edit)(json_t *shapes, const void *user);
    const void *user;
    const char *key;
    json_t *value;
} change;

static tunemul_status apply(const char *path, json_t *entry, const change *change) {
    if (!change->edit)
        return json_object_set(entry, change->key, change->value) == 0 ? TUNEMUL_OK
                                                                       : TM_OUT_OF_MEMORY();
    json_t *shapes;
    TM_TRY(find_list(path, entry, "shapes", &shapes));
    return change->edit(shapes, change->user);
}

static tunemul_status change_entry(const char *path, const char *list, json_t *fingerprint,
                                   const change *change) {
    tm_store_lock lock;
    TM_TRY(tm_store_lock_take(path, &lock));
    json_t *document, *entry;
    tunemul_status status = tm_store_open(path, &document);
    if (status == TUNEMUL_OK) status = find_entry(path, &document, list, fingerprint, &entry);
    if (status == TUNEMUL_OK) status = apply(path, entry, change);
    if (status == TUNEMUL_OK) status = tm_store_replace(&lock, document);
    json_decref(document);
    tm_store_lock_release(&lock);
    return status;
}

tunemul_status tm_store_edit(const char *path, const char *list, json_t *fingerprint,
                             tunemul_status (*edit)(json_t *shapes, const void *user),
                             const void *user) {
    return change_entry(path, list, fingerprint, &(change){.edit = edit, .user = user});
}

tunemul_status tm_store_put(const char *path, const char *list, json_t *fingerprint,
                            const char *key, json_t *value) {
    return change_entry(path, list, fingerprint, &(change){.key = key, .value = value});
}

static bool has_shape(json_t *json, tunemul_shape wanted) {
    tunemul_shape shape;
    return tm_shape_from_json(json, &shape) == TUNEMUL_OK && tm_same_shape(shape, wanted);
}

tunemul_status tm_store_put_shape(json_t *shapes, tunemul_shape shape, json_t *json) {
    for (size_t i = json_array_size(shapes); i-- > 0;)
        if (has_shape(json_array_get(shapes, i), shape)) json_array_remove(shapes, i);
    return json_array_append_new(shapes, json) == 0 ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

static bool is_fuller_and_unseen(const tm_timings *stored, const tm_timings *timings,
                                 const tm_timings *seen) {
    if (seen && seen->max_batch == stored->max_batch && seen->effort == stored->effort)
        return false;
    return stored->max_batch != timings->max_batch ? stored->max_batch > timings->max_batch
                                                   : stored->effort > timings->effort;
}

static tunemul_status merge(json_t *shapes, const void *user) {
    const tm_timings *const *pair = user, *timings = pair[0], *seen = pair[1];
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        if (!has_shape(json_array_get(shapes, i), timings->shape)) continue;
        tm_timings stored;
        const tunemul_status status = tm_timings_from_json(json_array_get(shapes, i), &stored);
        tm_timings_free(&stored);
        if (status != TUNEMUL_OK || is_fuller_and_unseen(&stored, timings, seen)) return status;
    }
    return tm_store_put_shape(shapes, timings->shape, tm_timings_to_json(timings));
}

tunemul_status tm_store_save(const char *path, json_t *fingerprint, const tm_timings *timings,
                             const tm_timings *seen) {
    return tm_store_edit(path, "machines", fingerprint, merge,
                         (const tm_timings *[]){timings, seen});
}
