// Seeded pseudo-random numbers for test data: SplitMix64.
#pragma once

#include <stdint.h>

typedef struct tm_random {
    uint64_t state;
} tm_random;

static inline uint64_t tm_random_bits(tm_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static inline int64_t tm_random_below(tm_random *random, int64_t limit) {
    return (int64_t)(tm_random_bits(random) % (uint64_t)limit);
}

// Close to a standard normal value, and much cheaper: the sum of twelve uniform ones.
static inline float tm_random_normal(tm_random *random) {
    uint64_t sum = 0;
    for (int draw = 0; draw < 3; draw++) {
        const uint64_t bits = tm_random_bits(random);
        for (int shift = 0; shift < 64; shift += 16) sum += (bits >> shift) & 0xffff;
    }
    return (float)sum / 65535 - 6;
}
