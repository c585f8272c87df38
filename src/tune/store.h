// The store: for each machine that has used the file, the timings of its shapes.
#pragma once

#include "tune/store_file.h"
#include "tune/timings.h"

enum { TM_STORE_VERSION = 1 };

// What times depend on: CPU, instruction set, threads, the host's backends and kernel revision.
// NULL if memory ran out. Each curve names its own device, so one that comes or goes spoils no
// others.
json_t *tm_fingerprint(const tm_machine *machine, const tm_backend_state states[TM_BACKEND_COUNT]);

// Whether the entry differs at most in its thread count, and in having more backends.
bool tm_store_can_lend(const json_t *entry, json_t *fingerprint);

// Fills an empty list with the timings kept under this fingerprint. It stays empty on failure.
// `borrows` adds those of the entries that can lend, the nearest thread count's for each shape.
// They serve for choosing, but tuning cannot go on from them.
tunemul_status tm_store_timings(const json_t *document, json_t *fingerprint, bool borrows,
                                tm_timings_list *list);

// Adds or replaces one shape, and keeps all else that the file holds by then. `seen` is what the
// caller had read of that shape, or NULL: fuller timings that another tuner has saved since stay.
tunemul_status tm_store_save(const char *path, json_t *fingerprint, const tm_timings *timings,
                             const tm_timings *seen);

// A store has lists of entries, each a fingerprint's keys with "shapes". These work on any list.
// `*document` is NULL if there is no store yet, and needs releasing whatever the status.
tunemul_status tm_store_open(const char *path, json_t **document);
json_t *tm_store_entry(const json_t *document, const char *list, json_t *fingerprint);
tunemul_status tm_store_edit(const char *path, const char *list, json_t *fingerprint,
                             tunemul_status (*edit)(json_t *shapes, const void *user),
                             const void *user);
// Sets one key of the entry, in place of any older value.
tunemul_status tm_store_put(const char *path, const char *list, json_t *fingerprint,
                            const char *key, json_t *value);
// For `edit`. Takes over `json`, which is NULL if memory ran out, in place of any for that shape.
tunemul_status tm_store_put_shape(json_t *shapes, tunemul_shape shape, json_t *json);

// As tunemul_validate_store. Times on a sleeping device cannot be checked. With `is_lenient`,
// neither a device's backend that is not available nor an entry that can lend is a mismatch.
tunemul_status tm_store_validate(const char *path, json_t *fingerprint,
                                 const tm_strategies *strategies,
                                 const tm_backend_state states[TM_BACKEND_COUNT], bool is_lenient,
                                 void (*mismatch)(void *user, const char *message), void *user);
