// The clock, the locale, signals and memory.
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/signals.h"
#include "base/windows/wide.h"

double tm_now(void) {
    LARGE_INTEGER ticks, ticks_a_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_a_second);
    return (double)ticks.QuadPart / (double)ticks_a_second.QuadPart;
}

// Our C runtime is msvcrt.dll, which shares no locale, heap or handlers with a host's UCRT.
tm_locales tm_enter_c_locale(void) { return (tm_locales){0}; }
void tm_leave_c_locale(tm_locales locales) { (void)locales; }
void tm_signals_save(void) {}
void tm_signals_restore(void) {}

void *tm_allocate_aligned(size_t alignment, size_t bytes) {
    return _aligned_malloc(bytes, alignment);
}

void tm_release(void *memory) { _aligned_free(memory); }

void *tm_resize_array(void *items, size_t count, size_t item_bytes) {
    size_t bytes;
    if (!__builtin_mul_overflow(count, item_bytes, &bytes)) return realloc(items, bytes);
    errno = ENOMEM;
    return NULL;
}
