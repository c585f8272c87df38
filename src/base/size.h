// Checked arithmetic on sizes, which are never negative. A result that overflows becomes
// TM_TOO_LARGE and stays so through later steps, so one comparison checks a whole expression.
#pragma once

#include <stdint.h>

#define TM_TOO_LARGE INT64_MAX

enum { TM_CACHE_LINE = 64 };

static inline int64_t tm_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? TM_TOO_LARGE : sum;
}

static inline int64_t tm_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? TM_TOO_LARGE : product;
}

static inline int64_t tm_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tm_max(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t tm_clamp(int64_t value, int64_t low, int64_t high) {
    return tm_min(tm_max(value, low), high);
}

static inline int64_t tm_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t tm_round_up(int64_t a, int64_t b) { return tm_mul(tm_ceil_div(a, b), b); }
