#include "devices/gpu/resident.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "devices/gpu/rows.h"

static tunemul_status send(tm_gpu *gpu, void *buffer, const void *host, int64_t bytes) {
    void *done;
    tunemul_status status =
        gpu->driver->upload(gpu->device, TM_UPLOADS, buffer, host, bytes, &done);
    if (status == TUNEMUL_OK) {
        status = gpu->driver->wait(gpu->device, done);
        gpu->driver->drop(gpu->device, done);
    }
    if (status != TUNEMUL_OK) gpu->driver->drain(gpu->device);
    return status;
}

// `staging` is NULL if the rows can be sent from where they are.
static tunemul_status fill(tm_resident *resident, const tunemul_product *product, char *staging) {
    const int64_t rows = tm_product_matrices(product) * product->n;
    const int64_t row_bytes = tm_gpu_w_row_bytes(product);
    for (int64_t i = 0; i < resident->buffer_count; i++) {
        const int64_t first = i * resident->buffer_rows;
        const int64_t count = tm_min(resident->buffer_rows, rows - first);
        TM_TRY(tm_gpu_reserve(&resident->gpu->pool, count * row_bytes, &resident->buffers[i]));
        if (staging) tm_gpu_copy_w_rows(product, first, count, staging);
        TM_TRY(send(resident->gpu, resident->buffers[i].handle,
                    staging ? staging : (const char *)tm_product_w(product, 0, first),
                    count * row_bytes));
    }
    return TUNEMUL_OK;
}

tunemul_status tm_resident_upload(tm_gpu *gpu, const tunemul_product *product,
                                  tm_resident **resident) {
    const int64_t rows = tm_product_matrices(product) * product->n;
    const int64_t row_bytes = tm_gpu_w_row_bytes(product);
    if (tm_mul(rows, row_bytes) > gpu->pool.limit)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the weights are larger than the device's memory");
    const bool in_place = tm_gpu_w_is_dense(product) && tm_product_matrices(product) == 1;
    const int64_t buffer_rows =
        tm_min(rows, (in_place ? gpu->pool.largest_buffer : gpu->pool.unit) / row_bytes);
    const int64_t count = tm_ceil_div(rows, buffer_rows);
    char *staging = in_place ? NULL : tm_allocate(buffer_rows * row_bytes);
    tm_resident *made = calloc(1, sizeof *made + (size_t)count * sizeof *made->buffers);
    if (!made || (!in_place && !staging)) {
        free(made);
        tm_release(staging);
        return TM_OUT_OF_MEMORY();
    }
    *made = (tm_resident){.gpu = gpu, .buffer_rows = buffer_rows, .buffer_count = count};
    tm_gpu_hold(gpu);
    const tunemul_status status = fill(made, product, staging);
    tm_release(staging);
    if (status == TUNEMUL_OK) *resident = made;
    else tm_resident_free(made);
    return status == TUNEMUL_NO_MEMORY ? TUNEMUL_FAILED : status;
}

void tm_resident_free(tm_resident *resident) {
    if (!resident) return;
    for (int64_t i = 0; i < resident->buffer_count && tm_gpu_is_ours(resident->gpu); i++)
        tm_gpu_unreserve(&resident->gpu->pool, &resident->buffers[i]);
    tm_gpu_release(resident->gpu);
    free(resident);
}
