#include "devices/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/threads.h"

static tm_lock list_lock = TM_UNLOCKED;
static tm_gpu *open_gpus;

static tunemul_status add(const char *backend, const void *key, tm_gpu_opener open,
                          const void *user, tm_gpu **added) {
    tm_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return TM_OUT_OF_MEMORY();
    *gpu = (tm_gpu){.backend = backend, .key = key, .process = tm_process_id(), .next = open_gpus};
    tm_signals_save();
    const tunemul_status status = open(user, gpu);
    tm_signals_restore();
    if (status != TUNEMUL_OK) {
        free(gpu);
        return status;
    }
    tm_gpu_pool_open(&gpu->pool, gpu->driver, gpu->device, gpu->usable_bytes, gpu->largest_buffer);
    tm_lock_init(&gpu->turn);
    *added = open_gpus = gpu;
    return TUNEMUL_OK;
}

tunemul_status tm_gpu_acquire(const char *backend, const void *key, tm_gpu_opener open,
                              const void *user, tm_gpu **gpu) {
    tm_lock_take(&list_lock);
    *gpu = open_gpus;
    while (*gpu && ((*gpu)->backend != backend || (*gpu)->key != key)) *gpu = (*gpu)->next;
    const tunemul_status status = *gpu ? TUNEMUL_OK : add(backend, key, open, user, gpu);
    if (status == TUNEMUL_OK) (*gpu)->holders++;
    tm_lock_release(&list_lock);
    return status;
}

void tm_gpu_hold(tm_gpu *gpu) {
    tm_lock_take(&list_lock);
    gpu->holders++;
    tm_lock_release(&list_lock);
}

void tm_gpu_release(tm_gpu *gpu) {
    if (!gpu || !tm_gpu_is_ours(gpu)) return;
    tm_lock_take(&list_lock);
    if (--gpu->holders == 0) {
        tm_gpu **link = &open_gpus;
        while (*link != gpu) link = &(*link)->next;
        *link = gpu->next;
        tm_gpu_pool_close(&gpu->pool);
        gpu->driver->close(gpu->device);
        free(gpu->records);
        free(gpu);
    }
    tm_lock_release(&list_lock);
}

bool tm_gpu_is_ours(const tm_gpu *gpu) { return gpu->process == tm_process_id(); }

tunemul_status tm_gpu_begin_turn(tm_gpu *gpu) {
    if (!tm_gpu_is_ours(gpu))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the %s device was opened before a fork", gpu->backend);
    tm_lock_take(&gpu->turn);
    if (gpu->loss[0] == '\0') return TUNEMUL_OK;
    tm_lock_release(&gpu->turn);
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", gpu->loss);
}

tm_gpu_record *tm_gpu_record_of(tm_gpu *gpu, const tm_gpu_method *method, tunemul_type type) {
    for (size_t i = 0; i < gpu->record_count; i++)
        if (gpu->records[i].method == method->name && gpu->records[i].type == type)
            return &gpu->records[i];
    tm_gpu_record *records = tm_grow(gpu->records, gpu->record_count, sizeof *records);
    if (!records) return NULL;
    gpu->records = records;
    records[gpu->record_count] = (tm_gpu_record){.method = method->name, .type = type};
    return &records[gpu->record_count++];
}

void tm_gpu_end_turn(tm_gpu *gpu, bool failed, const tm_logger *logger) {
    if (failed) {
        snprintf(gpu->loss, sizeof gpu->loss, "the %s backend failed: %.400s", gpu->backend,
                 tunemul_last_error());
        tm_set_error("%s", gpu->loss);
        tm_gpu_pool_trim(&gpu->pool);
    }
    tm_lock_release(&gpu->turn);
    if (failed) tm_log(logger, TUNEMUL_LOG_WARNING, "%s; the CPU takes over its work", gpu->loss);
}
