// Every type has a row here, and unless it is only listed, a file of that name in this folder.
//
//   FLOAT      Is multiplied in F32
//   QUANTIZED  Has dot and tile kernels on 8-bit activations, from a reader or of its own
//   LISTED     Cannot be multiplied. Its number, its name and a block's values and bytes are enough
//              to name and to size its tensors
#pragma once

#define TM_GGML_TYPES(FLOAT, QUANTIZED, LISTED, ...)                                               \
    FLOAT(f32, __VA_ARGS__)                                                                        \
    FLOAT(f16, __VA_ARGS__)                                                                        \
    FLOAT(bf16, __VA_ARGS__)                                                                       \
    FLOAT(f8_e4m3, __VA_ARGS__)                                                                    \
    QUANTIZED(q4_0, __VA_ARGS__)                                                                   \
    QUANTIZED(q4_1, __VA_ARGS__)                                                                   \
    QUANTIZED(q5_0, __VA_ARGS__)                                                                   \
    QUANTIZED(q5_1, __VA_ARGS__)                                                                   \
    QUANTIZED(q8_0, __VA_ARGS__)                                                                   \
    QUANTIZED(q2_k, __VA_ARGS__)                                                                   \
    QUANTIZED(q3_k, __VA_ARGS__)                                                                   \
    QUANTIZED(q4_k, __VA_ARGS__)                                                                   \
    QUANTIZED(q5_k, __VA_ARGS__)                                                                   \
    QUANTIZED(q6_k, __VA_ARGS__)                                                                   \
    QUANTIZED(iq4_nl, __VA_ARGS__)                                                                 \
    QUANTIZED(iq4_xs, __VA_ARGS__)                                                                 \
    QUANTIZED(mxfp4, __VA_ARGS__)                                                                  \
    QUANTIZED(nvfp4, __VA_ARGS__)                                                                  \
    QUANTIZED(iq1_s, __VA_ARGS__)                                                                  \
    QUANTIZED(iq1_m, __VA_ARGS__)                                                                  \
    QUANTIZED(iq2_xxs, __VA_ARGS__)                                                                \
    QUANTIZED(iq2_xs, __VA_ARGS__)                                                                 \
    QUANTIZED(iq2_s, __VA_ARGS__)                                                                  \
    QUANTIZED(iq3_xxs, __VA_ARGS__)                                                                \
    QUANTIZED(iq3_s, __VA_ARGS__)                                                                  \
    QUANTIZED(tq1_0, __VA_ARGS__)                                                                  \
    QUANTIZED(tq2_0, __VA_ARGS__)                                                                  \
    QUANTIZED(q1_0, __VA_ARGS__)                                                                   \
    QUANTIZED(q2_0, __VA_ARGS__)                                                                   \
    LISTED(9, "q8_1", 32, 36)                                                                      \
    LISTED(15, "q8_K", 256, 292)                                                                   \
    LISTED(24, "i8", 1, 1)                                                                         \
    LISTED(25, "i16", 1, 2)                                                                        \
    LISTED(26, "i32", 1, 4)                                                                        \
    LISTED(27, "i64", 1, 8)                                                                        \
    LISTED(28, "f64", 1, 8)

#define TM_GGJT_TYPES(QUANTIZED, ...)                                                              \
    QUANTIZED(q4_0_v2, __VA_ARGS__)                                                                \
    QUANTIZED(q4_1_v2, __VA_ARGS__)                                                                \
    QUANTIZED(q8_0_v2, __VA_ARGS__)

#define TM_SKIP_TYPE(...)
