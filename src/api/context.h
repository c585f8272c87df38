// What the public handles stand for.
#pragma once

#include "api/workspaces.h"
#include "tuner/tuner.h"

struct tunemul_context {
    tm_tuner tuner;
    tm_backend_state backends[TM_BACKEND_COUNT];
    // A GEMM holds one of each at once; apart, neither grows to the other's size.
    tm_workspaces workspaces, gemm_buffers;
};

struct tunemul_packed {
    const tunemul_context *context;
    tunemul_shape shape;
    int64_t w_batches[2];
    const tm_strategy *strategy; // whose layout the data has; NULL for dense rows
    tunemul_strides strides;     // of those rows
    void *data;
};

static inline tunemul_status tm_require_context(const tunemul_context *context) {
    return context ? TUNEMUL_OK : TM_FAIL(TUNEMUL_INVALID, "the context is NULL");
}

// A caller's product, checked, with what will run it.
typedef struct tm_call {
    tunemul_product product;     // `w` and its strides describe the packed copy, if there is one
    const tm_strategy *strategy; // NULL if one of the sizes is 0
    size_t workspace_bytes;
} tm_call;

tunemul_status tm_call_resolve(const tunemul_context *context, const tunemul_product *product,
                               tm_call *call);
