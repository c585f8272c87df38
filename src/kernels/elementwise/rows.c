#include <math.h>

#include "kernels/elementwise/lanes.h"

typedef tm_floats formula(tm_floats x, tm_floats z, tm_floats a, tm_floats b);
typedef enum second { NO_Z, ROW_Z, SCALAR_Z } second;

TM_INLINE void map(formula *formula, second second, tm_row_shape shape, char *const *rows) {
    float *y = (float *)rows[0];
    const float *x = (const float *)rows[1], *z = second == NO_Z ? x : (const float *)rows[2];
    const tm_floats a = tm_set_float(shape.a), b = tm_set_float(shape.b), first = tm_set_float(*z);
    int64_t at = 0;
#pragma GCC unroll 2
    for (; at + TM_LANES <= shape.length; at += TM_LANES)
        tm_store_floats(y + at, formula(tm_load_floats(x + at),
                                        second == ROW_Z ? tm_load_floats(z + at) : first, a, b));
    const int64_t left = shape.length - at;
    if (left > 0)
        tm_store_some(y + at, left,
                      formula(tm_load_some(x + at, left, 1),
                              second == ROW_Z ? tm_load_some(z + at, left, 1) : first, a, b));
}

#define FORMULA(name, value)                                                                       \
    TM_INLINE tm_floats name##_of(tm_floats x, tm_floats z, tm_floats a, tm_floats b) {            \
        (void)z, (void)a, (void)b;                                                                 \
        return value;                                                                              \
    }
#define MAPPING(name, formula, second)                                                             \
    static void name##_row(const void *shape, char *const *rows) {                                 \
        map(formula##_of, second, *(const tm_row_shape *)shape, rows);                             \
    }
#define UNARY(name, value) FORMULA(name, value) MAPPING(name, name, NO_Z)
#define BINARY(name, value) FORMULA(name, value) MAPPING(name, name, ROW_Z)
#define ARITHMETIC(name, value) BINARY(name, value) MAPPING(name##_scalar, name, SCALAR_Z)

TM_INLINE tm_floats negated(tm_floats x) {
    return tm_as_floats(tm_xor(tm_as_ints(x), tm_set32(INT32_MIN)));
}

// Each gives its limit for a NaN on x86, as comparisons in C would.
TM_INLINE tm_floats at_most(tm_floats x, tm_floats limit) {
    return negated(tm_maxf(negated(x), negated(limit)));
}

TM_INLINE tm_floats within(tm_floats x, tm_floats low, tm_floats high) {
    return tm_maxf(at_most(x, high), low);
}

// With e = exp(-|x|), which cannot overflow: 1 / (1 + e), or for a negative x, e / (1 + e).
TM_INLINE tm_floats logistic(tm_floats x) {
    const tm_floats one = tm_set_float(1);
    const tm_floats e = tm_exponential(tm_as_floats(tm_or(tm_as_ints(x), tm_set32(INT32_MIN))));
    return tm_divf(tm_maxf(tm_zero_below(one, x, 0), e), tm_addf(one, e));
}

TM_INLINE tm_floats swish(tm_floats x, tm_floats slope) {
    return tm_mulf(x, logistic(tm_mulf(x, slope)));
}

// The usual approximation by tanh, written with (1 + tanh u) / 2 = logistic(2 u).
TM_INLINE tm_floats gaussian_gate(tm_floats x) {
    const float slope = 2 * 0.7978845608F;
    return swish(x, tm_fma(tm_mulf(x, x), tm_set_float(slope * 0.044715F), tm_set_float(slope)));
}

ARITHMETIC(add, tm_addf(x, z))
ARITHMETIC(subtract, tm_subf(x, z))
ARITHMETIC(multiply, tm_mulf(x, z))
ARITHMETIC(divide, tm_divf(x, z))
UNARY(scale, tm_fma(x, a, b))
UNARY(clamp, within(x, a, b))
UNARY(square, tm_mulf(x, x))
UNARY(relu, tm_maxf(x, tm_set_float(0)))
UNARY(sigmoid, logistic(x))
UNARY(tanh, tm_soft_cap(x, 1))
UNARY(silu, tm_mulf(x, logistic(x)))
UNARY(gelu, gaussian_gate(x))
BINARY(reglu, tm_mulf(relu_of(x, z, a, b), z))
BINARY(geglu, tm_mulf(gaussian_gate(x), z))
BINARY(swiglu, tm_mulf(silu_of(x, z, a, b), z))
BINARY(clamped_swiglu, swiglu_of(at_most(x, b), within(z, negated(b), b), a, b))
BINARY(oai_swiglu,
       tm_mulf(swish(at_most(x, b), a), tm_addf(within(z, negated(b), b), tm_set_float(1))))
FORMULA(shifted_exponential, tm_exponential(tm_subf(x, a)))

static void rescale(char *y, char *x, int64_t length, float factor, float offset) {
    scale_row(&(tm_row_shape){length, factor, offset}, (char *const[]){y, x});
}

static float dot(const float *x, const float *z, int64_t length) { return tm_dot(x, z, length); }

static float sum_of(const char *row, int64_t length) {
    tm_floats sum = tm_set_float(0);
    for (int64_t at = 0; at < length; at += TM_LANES)
        sum = tm_addf(sum, tm_load_some((const float *)row + at, length - at, 0));
    return tm_sum_lanes(sum);
}

static float squares_of(const char *row, int64_t length) {
    return dot((const float *)row, (const float *)row, length);
}

static void sum_row(const void *shape, char *const *rows) {
    *(float *)rows[0] = sum_of(rows[1], ((const tm_row_shape *)shape)->length);
}

static void rms_norm_row(const void *parameters, char *const *rows) {
    const tm_row_shape *shape = parameters;
    const float mean = squares_of(rows[1], shape->length) / (float)shape->length;
    rescale(rows[0], rows[1], shape->length, 1 / sqrtf(mean + shape->a), 0);
}

static void l2_norm_row(const void *parameters, char *const *rows) {
    const tm_row_shape *shape = parameters;
    const float norm = sqrtf(squares_of(rows[1], shape->length));
    rescale(rows[0], rows[1], shape->length, 1 / fmaxf(norm, shape->a), 0);
}

static void layer_norm_row(const void *parameters, char *const *rows) {
    const int64_t length = ((const tm_row_shape *)parameters)->length;
    rescale(rows[0], rows[1], length, 1, -sum_of(rows[1], length) / (float)length);
    rms_norm_row(parameters, (char *const[]){rows[0], rows[0]});
}

static void softmax_row(const void *parameters, char *const *rows) {
    const tm_row_shape *shape = parameters;
    const int64_t length = shape->length;
    rescale(rows[0], rows[1], length, shape->a, 0);
    tm_floats largest = tm_set_float(-INFINITY);
    for (int64_t at = 0; at < length; at += TM_LANES)
        largest = tm_maxf(tm_load_some((float *)rows[0] + at, length - at, -INFINITY), largest);
    float lanes[TM_LANES], highest = -INFINITY;
    tm_store_floats(lanes, largest);
    for (int i = 0; i < TM_LANES; i++) highest = lanes[i] > highest ? lanes[i] : highest;
    map(shifted_exponential_of, NO_Z, (tm_row_shape){length, highest, 0},
        (char *const[]){rows[0], rows[0]});
    rescale(rows[0], rows[0], length, 1 / sum_of(rows[0], length), 0);
}

TM_INLINE void butterflies(float *y, int64_t length, int64_t apart) {
    for (int64_t first = 0; first < length; first += 2 * apart) {
        TM_UNROLL for (int64_t i = 0; i < apart; i++) {
            const float low = y[first + i], high = y[first + i + apart];
            y[first + i] = low + high;
            y[first + i + apart] = low - high;
        }
    }
}

static void hadamard_row(const void *parameters, char *const *rows) {
    const int64_t length = ((const tm_row_shape *)parameters)->length;
    float *y = (float *)rows[0];
    rescale(rows[0], rows[1], length, 1 / sqrtf((float)length), 0);
    TM_UNROLL for (int64_t apart = 1; apart < TM_LANES; apart *= 2) {
        if (apart < length) butterflies(y, length, apart);
    }
    for (int64_t apart = TM_LANES; apart < length; apart *= 2) {
        for (int64_t at = 0; at < length; at += TM_LANES) {
            if (at & apart) continue;
            const tm_floats low = tm_load_floats(y + at), high = tm_load_floats(y + at + apart);
            tm_store_floats(y + at, tm_addf(low, high));
            tm_store_floats(y + at + apart, tm_subf(low, high));
        }
    }
}

static void rotate_halves_row(const void *parameters, char *const *rows) {
    const int64_t half = ((const tm_row_shape *)parameters)->length / 2;
    for (int64_t at = 0; at < half; at += TM_LANES) {
        const float *x = (const float *)rows[1] + at, *z = (const float *)rows[2] + at;
        const int64_t left = half - at;
        const tm_floats low = tm_load_some(x, left, 0), high = tm_load_some(x + half, left, 0);
        const tm_floats cosine = tm_load_some(z, left, 0), sine = tm_load_some(z + half, left, 0);
        tm_store_some((float *)rows[0] + at, left, tm_fnma(high, sine, tm_mulf(low, cosine)));
        tm_store_some((float *)rows[0] + at + half, left, tm_fma(high, cosine, tm_mulf(low, sine)));
    }
}

static void rotate_neighbours_row(const void *parameters, char *const *rows) {
    const int64_t length = ((const tm_row_shape *)parameters)->length;
    static const int8_t swapped[16] = {4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11};
    for (int64_t at = 0; at < length; at += TM_LANES) {
        const float *z = (const float *)rows[2] + at;
        const int64_t left = length - at;
        const tm_floats x = tm_load_some((const float *)rows[1] + at, left, 0);
        const tm_floats others = tm_as_floats(tm_look_up(tm_as_ints(x), tm_load_table(swapped)));
        tm_store_some((float *)rows[0] + at, left,
                      tm_fma(others, tm_load_some(z + length, left, 0),
                             tm_mulf(x, tm_load_some(z, left, 0))));
    }
}

static void weigh_rows(const float *const *rows, const float *weights, int64_t count,
                       int64_t length, float *y) {
    for (int64_t at = 0; at < length; at += TM_LANES) {
        tm_floats sum = tm_set_float(0);
        for (int64_t i = 0; i < count; i++)
            sum = tm_fma(tm_load_some(rows[i] + at, length - at, 0),
                         tm_load_some(weights + i * length + at, length - at, 0), sum);
        tm_store_some(y + at, length - at, sum);
    }
}

static void mix_rows(const char *rows, int64_t stride, const float *weights, int64_t count,
                     int64_t length, float *y) {
    enum { TOGETHER = 8 };
    int64_t at = 0;
    for (; at + TOGETHER * TM_LANES <= length; at += TOGETHER * TM_LANES) {
        tm_floats sums[TOGETHER];
        TM_UNROLL for (int j = 0; j < TOGETHER; j++) sums[j] = tm_set_float(0);
        for (int64_t i = 0; i < count; i++) {
            TM_UNROLL for (int j = 0; j < TOGETHER; j++) {
                sums[j] =
                    tm_fma(tm_load_floats((const float *)(rows + i * stride) + at + j * TM_LANES),
                           tm_set_float(weights[i]), sums[j]);
            }
        }
        TM_UNROLL for (int j = 0; j < TOGETHER; j++)
            tm_store_floats(y + at + j * TM_LANES, sums[j]);
    }
    for (; at < length; at += TM_LANES) {
        tm_floats sum = tm_set_float(0);
        for (int64_t i = 0; i < count; i++)
            sum = tm_fma(tm_load_some((const float *)(rows + i * stride) + at, length - at, 0),
                         tm_set_float(weights[i]), sum);
        tm_store_some(y + at, length - at, sum);
    }
}

#define ENTRY(name) .name = name##_row,
const tm_op_kernels TM_OWN(op_kernels) = {.dot = dot,
                                          .weigh_rows = weigh_rows,
                                          .mix_rows = mix_rows,
                                          .update_state = TM_OWN(update_state),
                                          TM_ROW_KERNELS(ENTRY)};
