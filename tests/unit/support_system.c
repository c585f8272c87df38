#include "support_system.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

enum { READING_NANOSECONDS = 1000000, SECOND = 1000000000 };

static bool pretending;
static int64_t nanoseconds;
static int free_readings;
static double waiting_share;
static _Atomic int64_t attempts, failing_attempt;
static _Thread_local int64_t attempts_before_parsing = INT64_MAX;

void use_pretend_clock(void) {
    pretending = true;
    nanoseconds = free_readings = 0;
    waiting_share = 0;
}

void pass_time(double microseconds) { nanoseconds += llround(microseconds * 1e3); }
void pretend_waiting(double share) { waiting_share = share; }
void make_readings_free(int count) { free_readings = count; }

int64_t allocations(void) { return attempts; }
void fail_allocation_after(int64_t successes) { failing_attempt = attempts + successes + 1; }

void use_real_system(void) {
    pretending = false;
    failing_attempt = 0;
}

static bool may_allocate(void) {
    // Jansson's parser drops a character for which its buffer cannot grow, and carries on. So there
    // memory that has run out stays so.
    const int64_t attempt = ++attempts, failing = failing_attempt;
    if (failing == 0) return true; // before any thread-local variable, for which MinGW allocates
    if (attempt != failing && !(attempt > failing && failing > attempts_before_parsing))
        return true;
    errno = ENOMEM;
    return false;
}

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier)
double __real_tm_now(void);
double __real_tm_seconds_waited(int team);
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_tm_allocate_aligned(size_t alignment, size_t bytes);
void *__real_tm_resize_array(void *items, size_t count, size_t bytes);
json_t *__real_json_loadb(const char *text, size_t bytes, size_t flags, json_error_t *error);

json_t *__wrap_json_loadb(const char *text, size_t bytes, size_t flags, json_error_t *error) {
    attempts_before_parsing = attempts;
    json_t *document = __real_json_loadb(text, bytes, flags, error);
    attempts_before_parsing = INT64_MAX;
    return document;
}

double __wrap_tm_now(void) {
    if (!pretending) return __real_tm_now();
    if (free_readings > 0) free_readings--;
    else nanoseconds += READING_NANOSECONDS;
    const int64_t seconds = nanoseconds / SECOND;
    return (double)seconds + 1e-9 * (double)(nanoseconds % SECOND);
}

double __wrap_tm_seconds_waited(int team) {
    return pretending ? waiting_share * (double)nanoseconds / SECOND
                      : __real_tm_seconds_waited(team);
}

void *__wrap_malloc(size_t bytes) { return may_allocate() ? __real_malloc(bytes) : NULL; }

void *__wrap_calloc(size_t count, size_t bytes) {
    return may_allocate() ? __real_calloc(count, bytes) : NULL;
}

void *__wrap_tm_allocate_aligned(size_t alignment, size_t bytes) {
    return may_allocate() ? __real_tm_allocate_aligned(alignment, bytes) : NULL;
}

void *__wrap_tm_resize_array(void *items, size_t count, size_t bytes) {
    return may_allocate() ? __real_tm_resize_array(items, count, bytes) : NULL;
}
// NOLINTEND(bugprone-reserved-identifier)

void count_json_allocations(void) { json_set_alloc_funcs(__wrap_malloc, free); }
