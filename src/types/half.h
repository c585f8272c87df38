// Little-endian floats at any address.
#pragma once

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are read in place");

// Bytes, so that blocks have no alignment.
typedef struct tm_half {
    uint8_t bytes[2];
} tm_half;

typedef struct tm_single {
    uint8_t bytes[4];
} tm_single;

static inline uint16_t tm_load_u16(const void *address) {
    uint16_t value;
    memcpy(&value, address, sizeof value);
    return value;
}

static inline uint32_t tm_load_u32(const void *address) {
    uint32_t value;
    memcpy(&value, address, sizeof value);
    return value;
}

static inline float tm_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float tm_single_value(const tm_single *single) {
    return tm_float_from_bits(tm_load_u32(single));
}

// Free of branches, so that loops over it vectorize, and of subnormal floats, which are slow.
static inline float tm_half_value(const tm_half *half) {
    const uint32_t bits = tm_load_u16(half), magnitude = bits & 0x7fff;
    const uint32_t is_special = 0U - (magnitude >= 0x7c00), is_tiny = 0U - (magnitude < 0x400);
    const uint32_t normal = ((magnitude << 13) + ((127 - 15) << 23)) | (is_special & 0x7f800000);
    const float tiny = (float)(int32_t)magnitude * 0x1p-24F;
    return tm_float_from_bits((bits & 0x8000) << 16 | (normal & ~is_tiny) |
                              (tm_load_u32(&tiny) & is_tiny));
}
