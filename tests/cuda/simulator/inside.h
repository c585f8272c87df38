// What the simulator's files share. One lock guards it all.
#pragma once

#include <cuda.h>

#include "devices/cuda/kernels/arguments.h"
#include "simulator.h"

__attribute__((noreturn, format(printf, 1, 2))) void violation(const char *format, ...);
#define DEMAND(condition) ((condition) ? (void)0 : violation("%s: not %s", __func__, #condition))

// Each of the API's functions starts with one of these, which holds the lock until it returns.
#define LOCKED __attribute__((cleanup(unlock), unused)) const int held = lock()
#define MAY_FAIL                                                                                   \
    LOCKED;                                                                                        \
    const unsigned injected = injected_error(__func__);                                            \
    if (injected) return injected

int lock(void);
void unlock(const int *held);
unsigned injected_error(const char *function);
bool is_lost(void);

// Of the calling thread's current context, which it must have.
int current_capability(void);

// Counted in `open_objects`.
void *make_object(size_t bytes);
void free_object(void *object);

// Device addresses hold a buffer's number and an offset, and following one on the host crashes.
// Number 0 is the running warp's shared memory.
enum { MOST_BUFFERS = 1 << 16, OFFSET_BITS = 40 };
#define DEVICE_ADDRESS (UINT64_C(1) << 62)

typedef struct buffer {
    char *data;
    size_t bytes; // 0 if it was freed
} buffer;

extern buffer buffers[MOST_BUFFERS];

static inline void *reach(uint64_t address, size_t bytes, size_t alignment) {
    const buffer *own = &buffers[(address >> OFFSET_BITS) % MOST_BUFFERS];
    const size_t offset = address % (UINT64_C(1) << OFFSET_BITS);
    if (address >> 56 != DEVICE_ADDRESS >> 56 || offset + bytes > own->bytes || offset % alignment)
        violation("%zu bytes at %zu, of a buffer of %zu at %#llx", bytes, offset, own->bytes,
                  (unsigned long long)(address - offset));
    return own->data + offset;
}

// The stream runs `work` on a copy of `data`.
void enqueue(CUstream stream, bool is_copy, void (*work)(const void *), const void *data,
             size_t bytes);
void finish(CUstream stream);
bool is_idle(void);

typedef void kernel_body(tm_cuda_arguments arguments);
typedef struct place {
    unsigned x;
} place;

extern place running_thread, running_block;

void run_grid(kernel_body *body, unsigned blocks, const tm_cuda_arguments *arguments);
// Waits for the warp's other lanes, and returns the value of the one whose number differs in those
// bits.
uint32_t exchange(uint32_t value, int bits);
