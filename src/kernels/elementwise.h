// The kernels of a layer's small operations, one table for each instruction set. All are on F32.
#pragma once

#include "machine/isa.h"
#include "runtime/step.h"

// The parameters of these row functions. `a` and `b` are as the list below says.
typedef struct tm_row_shape {
    int64_t length;
    float a, b;
} tm_row_shape;

// Their rows are the result y, then x, then z. Only "scalar" ones have a z of one value.
#define TM_ROW_KERNELS(ROW)                                                                        \
    ROW(add)                                                                                       \
    ROW(subtract)                                                                                  \
    ROW(multiply)                                                                                  \
    ROW(divide)                                                                                    \
    ROW(add_scalar)                                                                                \
    ROW(subtract_scalar)                                                                           \
    ROW(multiply_scalar)                                                                           \
    ROW(divide_scalar)                                                                             \
    ROW(scale) /* a x + b */                                                                       \
    ROW(clamp) /* to [a, b] */                                                                     \
    ROW(square)                                                                                    \
    ROW(relu)                                                                                      \
    ROW(sigmoid)                                                                                   \
    ROW(tanh)                                                                                      \
    ROW(silu)                                                                                      \
    ROW(gelu)                                                                                      \
    ROW(reglu) /* an activation of x, times z */                                                   \
    ROW(geglu)                                                                                     \
    ROW(swiglu)                                                                                    \
    ROW(clamped_swiglu) /* x up to b, and z within it */                                           \
    ROW(oai_swiglu)     /* likewise, as x sigmoid(a x) (z + 1) */                                  \
    ROW(rms_norm)       /* a is epsilon */                                                         \
    ROW(l2_norm)                                                                                   \
    ROW(layer_norm)                                                                                \
    ROW(softmax)           /* of a x */                                                            \
    ROW(sum)               /* y is one value */                                                    \
    ROW(hadamard)          /* orthonormal, for a length that is a power of two */                  \
    ROW(rotate_halves)     /* RoPE on x[i] and x[i + length / 2]; z is from tm_rope_angles */      \
    ROW(rotate_neighbours) /* the same on x[2 i] and x[2 i + 1] */

enum { TM_STATE_ROWS = 4, TM_STATE_STEP = 16 };

// One token's update of some rows of a recurrent state, in multiples of TM_STATE_ROWS. Row j
// becomes decay * row + d[j] * key, and outputs[j] its product with the query, times `scale`.
typedef struct tm_state_update {
    int64_t rows, length; // the length is a multiple of TM_STATE_STEP
    const float *from;    // may be `to`
    float *to, *outputs;
    const float *query, *key, *values;
    const float *log_decays; // one for each of a row's values, or NULL to use `decay` for all
    float decay, strength, scale;
    // d is strength * values; under the delta rule, less what the decayed row gives for the key.
    bool is_delta_rule;
    float *scratch; // three rows
} tm_state_update;

typedef struct tm_op_kernels {
#define TM_ROW_FIELD(name) tm_row_function *name; // NOLINT: a declarator
    TM_ROW_KERNELS(TM_ROW_FIELD)
    float (*dot)(const float *x, const float *z, int64_t length);
    // y = the sum of rows[i] times weights + i * length, value by value.
    void (*weigh_rows)(const float *const *rows, const float *weights, int64_t count,
                       int64_t length, float *y);
    // y = the sum of the rows, which lie `stride` bytes apart, each times its weight.
    void (*mix_rows)(const char *rows, int64_t stride, const float *weights, int64_t count,
                     int64_t length, float *y);
    void (*update_state)(const tm_state_update *update);
} tm_op_kernels;

extern const tm_op_kernels tm_avx2_op_kernels, tm_avx512_op_kernels, tm_dotprod_op_kernels;

// NULL for portable C.
static inline const tm_op_kernels *tm_op_kernels_for(tm_isa isa) {
#if defined(__x86_64__)
    if (tm_isa_includes(isa, TM_ISA_AVX512)) return &tm_avx512_op_kernels;
    if (tm_isa_includes(isa, TM_ISA_AVX2)) return &tm_avx2_op_kernels;
#elif defined(__aarch64__)
    if (tm_isa_includes(isa, TM_ISA_DOTPROD)) return &tm_dotprod_op_kernels;
#endif
    (void)isa;
    return NULL;
}
