// An open device. There is one for each in a process, so that all contexts share its memory limit.
#pragma once

#include "base/log.h"
#include "base/threads.h"
#include "devices/gpu/pool.h"

// What has come of one method on one type.
typedef struct tm_gpu_record {
    const char *method;
    tunemul_type type;
    bool has_run;
    tunemul_status status; // of its last run
} tm_gpu_record;

typedef struct tm_gpu {
    const char *backend;
    const void *key; // the driver's name for the hardware
    const tm_gpu_driver *driver;
    void *device;
    bool is_cpu, is_integrated;
    int64_t total_bytes, free_bytes; // as it was opened; 0 if the driver does not say
    int64_t usable_bytes, largest_buffer;
    tm_gpu_pool pool;
    int64_t process; // a driver's threads do not survive a fork
    tm_lock turn;    // held for a whole matmul or upload; guards all down to `loss`
    tm_gpu_record *records;
    size_t record_count;
    bool has_barred;     // a method, with a warning
    char loss[512];      // why the device is no longer used, or empty
    struct tm_gpu *next; // this and `holders` are guarded by the lock of the list
    int64_t holders;     // contexts and resident weights
} tm_gpu;

// Sets the members from `driver` to `largest_buffer`.
typedef tunemul_status (*tm_gpu_opener)(const void *user, tm_gpu *gpu);

// Calls `open` unless the device is open already, and keeps the program's signal handlers from it.
tunemul_status tm_gpu_acquire(const char *backend, const void *key, tm_gpu_opener open,
                              const void *user, tm_gpu **gpu);
void tm_gpu_hold(tm_gpu *gpu);
void tm_gpu_release(tm_gpu *gpu);

// False in the child of a fork, which must not touch the driver or the locks.
bool tm_gpu_is_ours(const tm_gpu *gpu);

// Waits for the device. TUNEMUL_UNSUPPORTED, and no turn, if it is no longer used.
tunemul_status tm_gpu_begin_turn(tm_gpu *gpu);

// During a turn, and good until the next call. NULL if memory ran out.
tm_gpu_record *tm_gpu_record_of(tm_gpu *gpu, const tm_gpu_method *method, tunemul_type type);

// A failure gives the device up for good, with the one warning that there will be.
void tm_gpu_end_turn(tm_gpu *gpu, bool failed, const tm_logger *logger);
