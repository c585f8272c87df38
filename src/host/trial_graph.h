#pragma once

#include "base/status.h"

// The functions of ggml that only the trial calls, with their types.
#define TRIAL_FUNCTIONS(ROW)                                                                       \
    ROW(of_one, soft_max)                                                                          \
    ROW(of_one, silu)                                                                              \
    ROW(of_two, add)                                                                               \
    ROW(of_two, mul)                                                                               \
    ROW(of_two, swiglu_split)                                                                      \
    ROW(of_two, get_rows)                                                                          \
    ROW(of_three, set_rows)                                                                        \
    ROW(of_three, mul_mat_id)                                                                      \
    ROW(norm_function, rms_norm)                                                                   \
    ROW(rope_function, rope_ext)                                                                   \
    ROW(attention_function, flash_attn_ext)                                                        \
    ROW(marking_function, set_output)                                                              \
    ROW(usage_function, backend_buffer_set_usage)

// Installs the stand-in, runs a small layer with it and without, and compares. It frees nothing,
// and the host may abort: it is for a process that ends afterwards.
tunemul_status trial_check_results(void);
