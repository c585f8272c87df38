#include "types/synthetic.h"

#include "base/size.h"

void tm_set_float_field(const tm_float_field *field, void *block, bool negative, int exponent,
                        uint32_t fraction) {
    const int bias = (1 << (field->exponent_bits - 1)) - 1;
    const int magnitude_bits = field->exponent_bits + field->fraction_bits;
    uint32_t bits = (uint32_t)(exponent + bias) << field->fraction_bits |
                    (fraction & ((1U << field->fraction_bits) - 1));
    if (field->fraction_bits > 0) bits |= (uint32_t)negative << magnitude_bits;
    uint8_t *bytes = (uint8_t *)block + field->offset;
    if (!field->is_scattered) memcpy(bytes, &bits, (size_t)(magnitude_bits + 7) / 8);
    for (int i = 0; field->is_scattered && 4 * i <= magnitude_bits; i++)
        bytes[2 * i + 1] = (uint8_t)((bytes[2 * i + 1] & 15) | bits >> 4 * i << 4);
}

void tm_random_weights(const tm_type *type, void *weights, int64_t count, tm_random *random) {
    const int64_t bytes = tm_row_bytes(type, count);
    for (int64_t at = 0; at < bytes; at += 8) {
        const uint64_t bits = tm_random_bits(random);
        memcpy((char *)weights + at, &bits, (size_t)tm_min(8, bytes - at));
    }
    for (int64_t at = 0; at < bytes; at += type->block_bytes) {
        for (size_t i = 0; i < TM_COUNT(type->floats) && type->floats[i].exponent_bits; i++) {
            const uint64_t bits = tm_random_bits(random);
            tm_set_float_field(&type->floats[i], (char *)weights + at, bits & 1,
                               type->floats[i].usual_exponent + (int)(bits >> 1 & 1),
                               (uint32_t)(bits >> 2));
        }
    }
}

void tm_random_activations(float *x, int64_t rows, int64_t k, bool outliers, tm_random *random) {
    enum { OUTLIER_RARITY = 128, OUTLIER_SIZE = 50 };
    for (int64_t i = 0; i < rows * k; i++) x[i] = tm_random_normal(random);
    for (int64_t channel = 0; outliers && channel < k; channel++)
        if (tm_random_below(random, OUTLIER_RARITY) == 0)
            for (int64_t row = 0; row < rows; row++) x[row * k + channel] *= OUTLIER_SIZE;
}
