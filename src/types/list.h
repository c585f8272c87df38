// Every type has a row here, and unless it is only listed, a file of that name in this folder.
//
//   FLOAT      Is multiplied in F32
//   QUANTIZED  Has dot and tile kernels on 8-bit activations, from a reader or of its own
//   LISTED     Cannot be multiplied. Its number, its name and a block's values and bytes are enough
//              to name and to size its tensors
//
// The first two give the name, and the constant of tunemul.h without its prefix.
#pragma once

#define TM_GGML_TYPES(FLOAT, QUANTIZED, LISTED, ...)                                               \
    FLOAT(f32, F32, __VA_ARGS__)                                                                   \
    FLOAT(f16, F16, __VA_ARGS__)                                                                   \
    FLOAT(bf16, BF16, __VA_ARGS__)                                                                 \
    FLOAT(f8_e4m3, F8_E4M3, __VA_ARGS__)                                                           \
    QUANTIZED(q4_0, Q4_0, __VA_ARGS__)                                                             \
    QUANTIZED(q4_1, Q4_1, __VA_ARGS__)                                                             \
    QUANTIZED(q5_0, Q5_0, __VA_ARGS__)                                                             \
    QUANTIZED(q5_1, Q5_1, __VA_ARGS__)                                                             \
    QUANTIZED(q8_0, Q8_0, __VA_ARGS__)                                                             \
    QUANTIZED(q2_k, Q2_K, __VA_ARGS__)                                                             \
    QUANTIZED(q3_k, Q3_K, __VA_ARGS__)                                                             \
    QUANTIZED(q4_k, Q4_K, __VA_ARGS__)                                                             \
    QUANTIZED(q5_k, Q5_K, __VA_ARGS__)                                                             \
    QUANTIZED(q6_k, Q6_K, __VA_ARGS__)                                                             \
    QUANTIZED(iq4_nl, IQ4_NL, __VA_ARGS__)                                                         \
    QUANTIZED(iq4_xs, IQ4_XS, __VA_ARGS__)                                                         \
    QUANTIZED(mxfp4, MXFP4, __VA_ARGS__)                                                           \
    QUANTIZED(nvfp4, NVFP4, __VA_ARGS__)                                                           \
    QUANTIZED(iq1_s, IQ1_S, __VA_ARGS__)                                                           \
    QUANTIZED(iq1_m, IQ1_M, __VA_ARGS__)                                                           \
    QUANTIZED(iq2_xxs, IQ2_XXS, __VA_ARGS__)                                                       \
    QUANTIZED(iq2_xs, IQ2_XS, __VA_ARGS__)                                                         \
    QUANTIZED(iq2_s, IQ2_S, __VA_ARGS__)                                                           \
    QUANTIZED(iq3_xxs, IQ3_XXS, __VA_ARGS__)                                                       \
    QUANTIZED(iq3_s, IQ3_S, __VA_ARGS__)                                                           \
    QUANTIZED(tq1_0, TQ1_0, __VA_ARGS__)                                                           \
    QUANTIZED(tq2_0, TQ2_0, __VA_ARGS__)                                                           \
    QUANTIZED(q1_0, Q1_0, __VA_ARGS__)                                                             \
    QUANTIZED(q2_0, Q2_0, __VA_ARGS__)                                                             \
    LISTED(9, "q8_1", 32, 36)                                                                      \
    LISTED(15, "q8_K", 256, 292)                                                                   \
    LISTED(24, "i8", 1, 1)                                                                         \
    LISTED(25, "i16", 1, 2)                                                                        \
    LISTED(26, "i32", 1, 4)                                                                        \
    LISTED(27, "i64", 1, 8)                                                                        \
    LISTED(28, "f64", 1, 8)

#define TM_GGJT_TYPES(QUANTIZED, ...)                                                              \
    QUANTIZED(q4_0_v2, Q4_0_V2, __VA_ARGS__)                                                       \
    QUANTIZED(q4_1_v2, Q4_1_V2, __VA_ARGS__)                                                       \
    QUANTIZED(q8_0_v2, Q8_0_V2, __VA_ARGS__)

#define TM_SKIP_TYPE(...)
