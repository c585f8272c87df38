#include <inttypes.h>

#include "api/context.h"
#include "base/structs.h"

static bool has_no_output(const tunemul_product *product) {
    return product->m == 0 || product->n == 0 || product->batches[0] == 0 ||
           product->batches[1] == 0;
}

static tunemul_status use_packed(const tunemul_context *context, tm_call *call) {
    tunemul_product *product = &call->product;
    const tunemul_packed *packed = product->packed;
    if (packed->context != context)
        return TM_FAIL(TUNEMUL_INVALID, "the weights were packed by another context");
    if (!tm_same_shape(packed->shape, (tunemul_shape){product->type, product->n, product->k}) ||
        memcmp(packed->w_batches, product->w_batches, sizeof packed->w_batches) != 0)
        return TM_FAIL(TUNEMUL_INVALID, "the packed weights have another type, N, K or batches");
    product->w = packed->data;
    product->w_strides = packed->strides;
    if (!packed->strategy && !packed->resident) product->packed = NULL;
    return TUNEMUL_OK;
}

tunemul_status tm_call_resolve(const tunemul_context *context, const tunemul_product *given,
                               tm_call *call) {
    TM_TRY(tm_require_context(context));
    tunemul_product *product = &call->product;
    TM_TRY(TM_READ_STRUCT(product, given));
    call->strategy = NULL;
    call->workspace_bytes = 0;
    if (product->packed) TM_TRY(use_packed(context, call));
    TM_TRY(tm_product_check(product));
    if (has_no_output(product) || product->k == 0) return TUNEMUL_OK;

    if (product->packed && product->packed->resident) {
        call->strategy =
            tm_tuner_resident_strategy(&context->tuner, product, &call->workspace_bytes);
        if (call->strategy) return TUNEMUL_OK;
        product->packed = NULL;
    }
    if (!product->packed)
        call->strategy = tm_tuner_strategy(&context->tuner, product, &call->workspace_bytes);
    else if (tm_strategy_accepts(product->packed->strategy, product, &call->workspace_bytes))
        call->strategy = product->packed->strategy;
    if (call->strategy) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "no strategy of the enabled backends accepts %s %" PRId64 "x%" PRId64,
                   tunemul_type_name(product->type), product->n, product->k);
}

// With room to align a caller's buffer.
static size_t padded_workspace(const tm_call *call) {
    return call->workspace_bytes ? call->workspace_bytes + TM_CACHE_LINE - 1 : 0;
}

tunemul_status tunemul_query(const tunemul_context *context, const tunemul_product *product,
                             size_t *workspace_bytes) {
    tm_call call;
    TM_TRY(tm_call_resolve(context, product, &call));
    if (workspace_bytes) *workspace_bytes = padded_workspace(&call);
    return TUNEMUL_OK;
}

static void zero_outputs(const tunemul_product *product) {
    for (int64_t matrix = 0; matrix < tm_product_matrices(product); matrix++) {
        for (int64_t row = 0; row < tm_product_rows(product); row++) {
            char *y = tm_product_y(product, matrix, row);
            for (int64_t column = 0; column < product->n; column++)
                *(float *)(y + column * product->y_strides.element) = 0;
        }
    }
}

tunemul_status tunemul_multiply(tunemul_context *context, const tunemul_product *product,
                                void *workspace, size_t workspace_bytes) {
    tm_call call;
    TM_TRY(tm_call_resolve(context, product, &call));
    if (has_no_output(&call.product)) return TUNEMUL_OK;
    TM_TRY(tm_product_check_pointers(&call.product));
    if (!call.strategy) {
        zero_outputs(&call.product);
        return TUNEMUL_OK;
    }
    const tm_tuner *tuner = &context->tuner;
    tm_log(&tuner->logger, TUNEMUL_LOG_DEBUG, "%" PRId64 "x%" PRId64 " at batch %" PRId64 ": %s",
           call.product.n, call.product.k, call.product.m, call.strategy->name);
    if (workspace) {
        if (workspace_bytes < padded_workspace(&call))
            return TM_FAIL(TUNEMUL_INVALID, "the workspace has %zu bytes, and %zu are needed",
                           workspace_bytes, padded_workspace(&call));
        char *aligned = (char *)workspace + (0 - (uintptr_t)workspace) % TM_CACHE_LINE;
        return tm_run(call.strategy, &call.product, &tuner->threads, aligned, NULL);
    }
    tm_workspace *lent = tm_workspace_borrow(&context->workspaces, (int64_t)call.workspace_bytes);
    if (!lent) return TUNEMUL_NO_MEMORY;
    const tunemul_status status =
        tm_run(call.strategy, &call.product, &tuner->threads, lent->data, NULL);
    tm_workspace_return(&context->workspaces, lent);
    return status;
}
