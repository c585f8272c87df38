#include <stdlib.h>

#include "api/context.h"
#include "base/memory.h"

static void copy_rows(const tunemul_product *product, const tm_type *type, tunemul_packed *packed) {
    char *row = packed->data;
    for (int64_t matrix = 0; matrix < tm_product_matrices(product); matrix++)
        for (int64_t column = 0; column < product->n; column++, row += packed->strides.row)
            tm_gather(tm_product_w(product, matrix, column), product->w_strides.element,
                      type->block_bytes, product->k / type->block_values, row);
}

// The rows stay on the host too, for the batches that the CPU wins and in case the device fails.
static tunemul_status keep_on_device(const tunemul_context *context, const tunemul_product *dense,
                                     tunemul_packed *packed) {
    const tm_strategy *strategy = tm_tuner_resident_strategy(&context->tuner, dense, NULL);
    if (!strategy) return TUNEMUL_OK;
    const tunemul_status status =
        strategy->device->keep(strategy->device, dense, &packed->resident);
    if (status != TUNEMUL_UNSUPPORTED) return status;
    tm_log(&context->tuner.logger, TUNEMUL_LOG_INFO, "packed weights stay on the host: %s",
           tunemul_last_error());
    return TUNEMUL_OK;
}

static tunemul_status fill(const tunemul_context *context, const tunemul_product *product,
                           tunemul_packed *packed) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t row = tm_row_bytes(type, product->k), matrix = row * product->n;
    packed->strides =
        (tunemul_strides){type->block_bytes, row, {matrix, matrix * product->w_batches[0]}};
    packed->data = tm_allocate(matrix * tm_product_matrices(product));
    if (!packed->data) return TUNEMUL_NO_MEMORY;
    copy_rows(product, type, packed);

    // Dense rows already are the best layout of strategies that have none of their own.
    tunemul_product dense = *product;
    dense.w = packed->data;
    dense.w_strides = packed->strides;
    tm_call call;
    TM_TRY(tm_call_resolve(context, &dense, &call));
    const tm_strategy *strategy = call.strategy;
    if (strategy) TM_TRY(keep_on_device(context, &dense, packed));
    if (packed->resident) return TUNEMUL_OK;
    if (!strategy || !strategy->pack) return TUNEMUL_OK;
    void *own_layout = tm_allocate(strategy->packed_bytes(strategy->user, &dense));
    if (!own_layout) return TUNEMUL_NO_MEMORY;
    strategy->pack(strategy->user, &dense, own_layout);
    tm_release(packed->data);
    packed->data = own_layout;
    packed->strategy = strategy;
    return TUNEMUL_OK;
}

tunemul_status tunemul_pack(const tunemul_context *context, const tunemul_product *product,
                            tunemul_packed **packed) {
    if (!packed) return TM_FAIL(TUNEMUL_INVALID, "there is nowhere to put the packed weights");
    *packed = NULL;
    tm_call call;
    TM_TRY(tm_call_resolve(context, product, &call));
    if (product->packed) return TM_FAIL(TUNEMUL_INVALID, "the weights are packed already");
    if (!product->w) return TM_FAIL(TUNEMUL_INVALID, "W is NULL");
    tunemul_packed *created = malloc(sizeof *created);
    if (!created) return TM_OUT_OF_MEMORY();
    *created = (tunemul_packed){.context = context,
                                .shape = {product->type, product->n, product->k},
                                .w_batches = {product->w_batches[0], product->w_batches[1]}};
    const tunemul_status status = fill(context, &call.product, created);
    if (status == TUNEMUL_OK) *packed = created;
    else tunemul_packed_free(created);
    return status;
}

void tunemul_packed_free(tunemul_packed *packed) {
    if (!packed) return;
    tm_resident_free(packed->resident);
    tm_release(packed->data);
    free(packed);
}
