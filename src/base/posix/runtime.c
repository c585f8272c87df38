// The clock, the locale and memory.
#include <locale.h>
#include <stdlib.h>
#include <time.h>

#include "base/c_locale.h"
#include "base/clock.h"
#include "base/memory.h"

double tm_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

tm_locales tm_enter_c_locale(void) {
    locale_t own = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (tm_locales){own, uselocale(own)};
}

void tm_leave_c_locale(tm_locales locales) {
    uselocale(locales.before);
    if (locales.own) freelocale(locales.own);
}

void *tm_allocate_aligned(size_t alignment, size_t bytes) {
    return aligned_alloc(alignment, bytes);
}

void tm_release(void *memory) { free(memory); }

void *tm_resize_array(void *items, size_t count, size_t item_bytes) {
    return reallocarray(items, count, item_bytes);
}
