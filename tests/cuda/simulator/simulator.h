// A stand-in for NVIDIA's driver and cuBLAS, which runs the real kernels' source on the host. What
// would be undefined on a GPU ends the program with a message.
//
// SIMULATED_CUDA_DEVICES lists compute capabilities, as in "61,90"; there is one of 9.0 without it.
// SIMULATED_CUDA_VERSION replaces the driver's version, and SIMULATED_CUDA_WRONG_KERNEL names a
// kernel that is never run.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct cuda_simulation {
    int64_t memory_bytes; // 0 for 1 GiB
    // Commands run only when something waits for them. With this, copies run as soon as what they
    // were ordered after has. Between them, the two show any order that was not asked for.
    bool eager_copies;
    // The failing call counts from 1, among those named `failing_function` unless that is NULL.
    int64_t failing_call;
    const char *failing_function;
    unsigned error; // its code: the driver's, or cuBLAS's
    bool is_fatal;  // all later calls fail too, and what was started never runs

    int64_t calls, launches, bytes_sent, pageable_copies, allocations, pinnings;
    int64_t overlaps;      // copies that were started while another stream had a kernel to run
    int64_t open_objects;  // buffers, streams, events, modules, handles and holds on a context
    int64_t context_depth; // pushes less pops
    int opened_device;
} cuda_simulation;

extern cuda_simulation simulated_cuda;
