// A recurrent layer's short causal convolution, each channel by itself, over the tokens that its
// state remembers and then the new ones.
#pragma once

#include "ops/recurrence.h"

enum { TM_WIDEST_CONVOLUTION = 16 };

typedef struct tm_convolution {
    const tm_op_kernels *kernels;
    int64_t width, channels, tokens, sequences;
    const float *weights;    // [channel][width]
    const float *old_states; // [sequence][channel][width - 1]
    char *new_states;        // the same, but `new_stride` bytes for each sequence; or NULL
    int64_t new_stride;
    tm_token_rows inputs, outputs; // of all channels

    // tm_convolution_job sets these.
    int64_t task_channels, task_tokens;
    int workers;
} tm_convolution;

// All but the accesses, which the caller knows. The job points to the convolution.
tm_job tm_convolution_job(tm_convolution *convolution, int workers);
