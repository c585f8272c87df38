// Seeded data to measure and to check kernels on.
#pragma once

#include "base/random.h"
#include "types/type.h"

// Any codes, under scales of a trained model's size.
void tm_random_weights(const tm_type *type, void *weights, int64_t count, tm_random *random);

// Sets a block's floating-point field to `fraction` bits under 2^exponent.
void tm_set_float_field(const tm_float_field *field, void *block, bool negative, int exponent,
                        uint32_t fraction);

// Gaussian rows. With `outliers`, one channel in 128 is 50 times larger, as in trained models.
void tm_random_activations(float *x, int64_t rows, int64_t k, bool outliers, tm_random *random);
