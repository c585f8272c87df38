// One row for each rule and each of ggml's operations that it starts from. A node goes to the first
// rule that takes it, and to the host if none does.
#pragma once

#include "graph/builder.h"

#define TM_RULES(ROW)                                                                              \
    ROW(MUL_MAT, gated_matmul)                                                                     \
    ROW(MUL_MAT, latent_queries)                                                                   \
    ROW(MUL_MAT, hadamard)                                                                         \
    ROW(MUL_MAT, narrow_matmul)                                                                    \
    ROW(MUL_MAT, matmul)                                                                           \
    ROW(MUL_MAT_ID, gated_matmul)                                                                  \
    ROW(MUL_MAT_ID, matmul)                                                                        \
    ROW(FLASH_ATTN_EXT, latent_attention)                                                          \
    ROW(FLASH_ATTN_EXT, attention)                                                                 \
    ROW(LIGHTNING_INDEXER, indexer)                                                                \
    ROW(TOP_K, best_keys)                                                                          \
    ROW(DSV4_HC_PRE, read_streams)                                                                 \
    ROW(DSV4_HC_POST, write_streams)                                                               \
    ROW(ADD, arithmetic)                                                                           \
    ROW(SUB, arithmetic)                                                                           \
    ROW(MUL, weighted_sum)                                                                         \
    ROW(MUL, arithmetic)                                                                           \
    ROW(DIV, arithmetic)                                                                           \
    ROW(SCALE, with_constants)                                                                     \
    ROW(CLAMP, with_constants)                                                                     \
    ROW(SQR, with_constants)                                                                       \
    ROW(FILL, fill)                                                                                \
    ROW(UNARY, activation)                                                                         \
    ROW(GLU, glu)                                                                                  \
    ROW(RMS_NORM, normed_matmul)                                                                   \
    ROW(RMS_NORM, norm)                                                                            \
    ROW(L2_NORM, norm)                                                                             \
    ROW(NORM, norm)                                                                                \
    ROW(ROPE, rope)                                                                                \
    ROW(SOFT_MAX, softmax)                                                                         \
    ROW(SUM_ROWS, sum_rows)                                                                        \
    ROW(ARGSORT, top_k)                                                                            \
    ROW(ADD_ID, expert_bias)                                                                       \
    ROW(GET_ROWS, state_in_place)                                                                  \
    ROW(GET_ROWS, get_rows)                                                                        \
    ROW(SET_ROWS, set_rows)                                                                        \
    ROW(CPY, copy)                                                                                 \
    ROW(CONT, copy)                                                                                \
    ROW(DUP, copy)                                                                                 \
    ROW(CONCAT, convolution)                                                                       \
    ROW(CONCAT, query_parts)                                                                       \
    ROW(CONCAT, concat)                                                                            \
    ROW(GATED_DELTA_NET, delta_net)                                                                \
    ROW(SSM_SCAN, scan)

#define TM_DECLARE_RULE(op, name) tm_rule tm_rule_##name;
TM_RULES(TM_DECLARE_RULE) // NOLINT(readability-redundant-declaration): some have several rows
