// A simulated device for the code that GPU backends share. It runs a command no sooner than
// something that it was ordered before needs it, so a missing event gives a wrong result.
#pragma once

#include "devices/gpu/strategies.h"
#include "support.h"

typedef struct simulation {
    int64_t memory_bytes, largest_buffer;
    bool eager_uploads; // they run at once instead, which shows a buffer that is reused too soon
    bool is_cpu;
    int64_t failing_call; // this call and all later ones fail; 0 for none
    // On the pretend clock. Only the first matmul pays for compiling.
    double compile_us, start_us, row_us, byte_us;

    int64_t calls, allocations, allocated, most_allocated, open_events, bytes_sent, slices;
    int64_t overlaps; // uploads that were started while a kernel had yet to run
    int64_t widest;   // of the slices' columns
    bool is_open;
} simulation;

extern simulation simulated;

// Gives a context that has no device the backend "simulated", with the strategies
// "simulated/plain/streamed" and "simulated/plain/resident". `identity` names the device.
tm_gpu *add_simulated_device(tunemul_context *context, const char *identity);

// Makes it the context's untuned choice.
void prefer_simulated_device(tunemul_context *context);
