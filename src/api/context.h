// What the public handles stand for.
#pragma once

#include "base/workspaces.h"
#include "devices/backends.h"
#include "tune/tuner.h"

struct tunemul_context {
    tm_tuner tuner;
    tm_backend_state backends[TM_BACKEND_COUNT];
    // A GEMM holds one of each at once; apart, neither grows to the other's size.
    tm_workspaces workspaces, gemm_buffers;
};

static inline tunemul_status tm_require_context(const tunemul_context *context) {
    return context ? TUNEMUL_OK : TM_FAIL(TUNEMUL_INVALID, "the context is NULL");
}

// A caller's matmul, checked, with what will run it.
typedef struct tm_call {
    tunemul_product product;     // `w` and its strides describe the packed copy, if there is one
    const tm_strategy *strategy; // NULL if one of the sizes is 0
    size_t workspace_bytes;
} tm_call;

tunemul_status tm_call_resolve(const tunemul_context *context, const tunemul_product *product,
                               tm_call *call);

// Wakes the sleeping devices among `backends`, or all if that is NULL. One that is not available is
// no failure. Without a list it gets a warning, if its own variables asked for it.
tunemul_status tm_context_wake(tunemul_context *context, const char *backends);

// Wakes those that the store has times for or, with `winners_only`, that are the fastest somewhere.
// TUNEMUL_UNSUPPORTED, after a warning, if one is not available: the context works without it.
tunemul_status tm_context_wake_measured(tunemul_context *context, bool winners_only);

void tm_context_warn_of_missing_devices(const tunemul_context *context);
