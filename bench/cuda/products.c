// Every type on every method, streamed and resident, against double precision. The limit on a
// matmul's error is 1.15 times what rounding X costs the CPU's kernels, or ggml's for 16-bit
// types.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/reference.h"
#include "base/memory.h"
#include "base/size.h"
#include "check.h"
#include "devices/gpu/slices.h"
#include "types/synthetic.h"

typedef enum values {
    GAUSSIAN,
    OUTLIERS,
    LARGE_X,       // far beyond half precision, and each row of another size
    TINY_X,        // likewise
    LARGE_W,       // as far as the type's scales go, up to 2^60
    TINY_W,        // likewise
    WIDE_CHANNELS, // alternate weights 2^80 apart, and X the other way round
    POISONED       // with a NaN and an infinity, which must show in their rows and no other
} values;

typedef struct trial {
    const char *name;
    values values;
    int64_t m, n, k;
    int64_t slice_bytes; // 0 for the device's own
} trial;

// Sides are odd, and K is rounded up to whole blocks.
static const trial trials[] = {{"one row", GAUSSIAN, 1, 67, 2081, 0},
                               {"one value", GAUSSIAN, 3, 5, 1, 0},
                               {"outliers", OUTLIERS, 9, 15, 777, 0},
                               {"wide", GAUSSIAN, 2, 259, 33, 0},
                               {"small slices", GAUSSIAN, 11, 21, 289, 8192},
                               {"large X", LARGE_X, 7, 17, 289, 0},
                               {"tiny X", TINY_X, 7, 17, 289, 0},
                               {"large W", LARGE_W, 7, 17, 289, 0},
                               {"tiny W", TINY_W, 7, 17, 289, 0},
                               {"wide channels", WIDE_CHANNELS, 7, 17, 289, 0},
                               {"poisoned", POISONED, 5, 9, 289, 0},
                               {"a layer", OUTLIERS, 1, 14336, 4096, 0},
                               {"8 rows", OUTLIERS, 8, 4099, 11008, 0},
                               {"a prompt", OUTLIERS, 515, 4099, 4096, 0}};

enum { CHECKED_SIDE = 72, ROUNDED_TOGETHER = 32, MOST_QUICK_WEIGHTS = 1 << 20 };

static void set_scales(const tunemul_product *product, int64_t column, int64_t block,
                       int exponent) {
    const tm_type *type = tm_type_find(product->type);
    char *own = (char *)tm_product_w(product, 0, column) + block * type->block_bytes;
    tm_random random = {(uint64_t)(column * product->k + block)};
    for (size_t i = 0; i < TM_COUNT(type->floats) && type->floats[i].exponent_bits; i++) {
        const uint32_t bits = (uint32_t)tm_random_bits(&random);
        const int most = type->floats[i].exponent_bits == 5 ? 15 : 60; // -15 is subnormal
        tm_set_float_field(&type->floats[i], own, bits >> 31, (int)tm_clamp(exponent, -most, most),
                           bits);
    }
}

static void set_values(const tunemul_product *product, values values) {
    float *x = (float *)product->x;
    const int64_t k = product->k, blocks = k / tunemul_block_values(product->type);
    if (values == OUTLIERS) tm_random_activations(x, product->m, k, true, &(tm_random){7});
    for (int64_t i = 0; i < product->m * k && values >= LARGE_X; i++) {
        const int size = 17 + 12 * (int)(i / k);
        if (values == LARGE_X || values == TINY_X)
            x[i] = ldexpf(x[i], values == TINY_X ? -size : size);
        if (values == WIDE_CHANNELS) x[i] = ldexpf(x[i], i % k % 2 ? -40 : 40);
    }
    for (int64_t i = 0; i < product->n * blocks && values >= LARGE_W && values < POISONED; i++) {
        const int wide = i % blocks % 2 ? 40 : -40;
        set_scales(product, i / blocks, i % blocks,
                   values == LARGE_W  ? 60
                   : values == TINY_W ? -60
                                      : wide);
    }
    if (values == POISONED) x[k + 5] = NAN, x[4 * k - 1] = -INFINITY;
}

// To the type's significant bits, at any size.
static float to_precision(float value, int bits) {
    int exponent;
    const float fraction = frexpf(value, &exponent);
    return ldexpf(rintf(ldexpf(fraction, bits)), exponent - bits);
}

static void round_like_the_cpu(const tm_type *type, const float *x, int64_t k, float *rounded) {
    for (int64_t first = 0; first < k; first += ROUNDED_TOGETHER) {
        const int64_t end = tm_min(k, first + ROUNDED_TOGETHER);
        float step = 0;
        for (int64_t i = first; i < end; i++) step = fmaxf(step, fabsf(x[i]) / 127);
        for (int64_t i = first; i < end; i++)
            rounded[i] = tm_is_quantized(type)
                             ? step * rintf(x[i] / step)
                             : to_precision(x[i], type->floats[0].fraction_bits + 1);
    }
}

// A sample of the outputs. Each row counts alike, whatever its size.
typedef struct answer {
    int64_t rows, columns;
    double exact[CHECKED_SIDE][CHECKED_SIDE], norms[CHECKED_SIDE];
    double rounding_error;
} answer;

static double dot(const float *w, const float *x, int64_t k) {
    double sum = 0;
    for (int64_t i = 0; i < k; i++) sum += (double)w[i] * x[i];
    return sum;
}

static tunemul_status solve(const tunemul_product *product, answer *own) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t k = product->k;
    *own = (answer){.rows = tm_min(product->m, CHECKED_SIDE),
                    .columns = tm_min(product->n, CHECKED_SIDE)};
    float *rounded = tm_allocate((own->columns + 1) * k * (int64_t)sizeof(float));
    if (!rounded) return TUNEMUL_NO_MEMORY;
    float *w = rounded + k;
    for (int64_t j = 0; j < own->columns; j++)
        type->decode(tm_product_w(product, 0, tm_spread(j, own->columns, product->n)),
                     k / type->block_values, w + j * k);
    for (int64_t i = 0; i < own->rows; i++) {
        const float *x = product->x + tm_spread(i, own->rows, product->m) * k;
        round_like_the_cpu(type, x, k, rounded);
        double squares = 0;
        for (int64_t j = 0; j < own->columns; j++) {
            own->exact[i][j] = dot(w + j * k, x, k);
            own->norms[i] += pow(own->exact[i][j], 2);
            squares += pow(dot(w + j * k, rounded, k) - own->exact[i][j], 2);
        }
        if (isfinite(own->norms[i])) own->rounding_error += squares / own->norms[i];
    }
    own->rounding_error = sqrt(own->rounding_error / (double)own->rows);
    free(rounded);
    return TUNEMUL_OK;
}

// Infinite if any output is finite, or is not, against its row's answer.
static double error_of(const tunemul_product *product, const answer *own) {
    const int64_t n = product->n;
    for (int64_t i = 0; i < product->m * n; i++) {
        const bool is_poisoned = own->rows == product->m && !isfinite(own->norms[i / n]);
        if (is_poisoned == !!isfinite(product->y[i])) return INFINITY;
    }
    double sum = 0;
    for (int64_t i = 0; i < own->rows; i++) {
        const float *y = product->y + tm_spread(i, own->rows, product->m) * n;
        for (int64_t j = 0; j < own->columns && isfinite(own->norms[i]); j++)
            sum += pow(y[tm_spread(j, own->columns, n)] - own->exact[i][j], 2) / own->norms[i];
    }
    return sqrt(sum / (double)own->rows);
}

typedef struct tally {
    int products, failures;
    double worst[TM_CUDA_METHODS]; // of one type's errors, as shares of their limits
} tally;

static tunemul_status try_methods(tm_gpu *gpu, const trial *trial, const tunemul_product *product,
                                  const answer *answer, tally *tally) {
    static const double float_limit = 1e-5;
    const tm_type *type = tm_type_find(product->type);
    for (int method = 0; method < TM_CUDA_METHODS; method++) {
        memset(product->y, 0xff, (size_t)(product->m * product->n) * sizeof(float));
        TM_TRY(tm_run_slices(gpu, &tm_cuda_methods[method], product, NULL));
        const bool rounds =
            tm_is_quantized(type) || (method == TM_CUBLAS && type->id != TUNEMUL_F32);
        const double limit =
            rounds ? fmax(float_limit, 1.15 * answer->rounding_error) : float_limit;
        const double error = error_of(product, answer);
        tally->products++;
        tally->worst[method] = fmax(tally->worst[method], error / limit);
        if (error <= limit) continue;
        tally->failures++;
        printf("WRONG: %s, %s, %s, %s: the error is %.3g and the limit %.3g\n", type->name,
               tm_cuda_methods[method].name, product->packed ? "resident" : "streamed", trial->name,
               error, limit);
    }
    return TUNEMUL_OK;
}

static tunemul_status try_both_ways(tm_gpu *gpu, const trial *trial, tunemul_product product,
                                    tally *tally) {
    static answer answer;
    set_values(&product, trial->values);
    TM_TRY(solve(&product, &answer));
    TM_TRY(try_methods(gpu, trial, &product, &answer, tally));
    if (trial->values >= LARGE_X) return TUNEMUL_OK;
    tunemul_packed packed = {0};
    TM_TRY(tm_resident_upload(gpu, &product, &packed.resident));
    product.packed = &packed;
    const tunemul_status status = try_methods(gpu, trial, &product, &answer, tally);
    tm_resident_free(packed.resident);
    return status;
}

// Each starts with an empty pool, so that a checker of memory sees buffers of just their size.
static tunemul_status run_trial(tm_gpu *gpu, const trial *trial, const tm_type *type,
                                tally *tally) {
    const int64_t unit = gpu->pool.unit, k = tm_round_up(trial->k, type->block_values);
    if (trial->slice_bytes) gpu->pool.unit = trial->slice_bytes;
    tm_gpu_pool_trim(&gpu->pool);
    tunemul_product product;
    tunemul_status status = make_operands(type, trial->m, trial->n, k, &product);
    if (status == TUNEMUL_OK) status = try_both_ways(gpu, trial, product, tally);
    free_operands(&product);
    gpu->pool.unit = unit;
    if (status == TUNEMUL_OK) return status;
    return TM_FAIL(status, "%s, %s: %s", type->name, trial->name, tunemul_last_error());
}

tunemul_status check_products(tm_gpu *gpu, bool quick) {
    tally tally = {0};
    printf("\nThe worst error, as a share of its limit:\n%-8s %7s %7s\n", "Type", "fused",
           "cublas");
    for (const tm_type *const *type = tm_all_types; *type; type++) {
        if (!gpu->driver->supports(gpu->device, tm_cuda_methods, *type)) {
            printf("%-8s has no kernels, and is left to the CPU\n", (*type)->name);
            continue;
        }
        memset(tally.worst, 0, sizeof tally.worst);
        for (const trial *trial = trials; trial < trials + TM_COUNT(trials); trial++) {
            // Only a weight with an eight-bit exponent of its own can follow X that far.
            const bool spans = !tm_is_quantized(*type) && (*type)->floats[0].exponent_bits == 8;
            if (!(quick && trial->n * trial->k > MOST_QUICK_WEIGHTS) &&
                (spans || trial->values != WIDE_CHANNELS))
                TM_TRY(run_trial(gpu, trial, *type, &tally));
        }
        printf("%-8s %7.2f %7.2f\n", (*type)->name, tally.worst[TM_FUSED], tally.worst[TM_CUBLAS]);
    }
    if (tally.failures > 0)
        return TM_FAIL(TUNEMUL_INVALID, "%d of %d matmuls were wrong", tally.failures,
                       tally.products);
    printf("All %d matmuls are right.\n", tally.products);
    return TUNEMUL_OK;
}
