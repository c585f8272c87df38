#include "profiler/ceilings.h"

#include <math.h>

#include "base/clock.h"
#include "base/size.h"
#include "kernels/ceilings.h"

// One stream leaves a core's prefetchers idle at each page's end.
enum { STREAMS = 8, LOOP_TURNS = 1 << 19 };

typedef struct region {
    const volatile uint8_t *memory;
    int64_t stream_bytes;
} region;

static void read_lines(void *argument, int worker, int workers) {
    (void)workers;
    const region *region = argument;
    const int64_t length = region->stream_bytes;
    const volatile uint8_t *own = region->memory + length * STREAMS * worker;
    for (int64_t offset = 0; offset < length; offset += TM_CACHE_LINE)
        for (int stream = 0; stream < STREAMS; stream++) (void)own[stream * length + offset];
}

double tm_read_rate(const tm_threads *threads, const void *memory, int64_t bytes) {
    // An odd count of lines keeps the streams in different sets of the cache.
    const int64_t lines = (bytes / threads->team / STREAMS / TM_CACHE_LINE - 1) | 1;
    region region = {memory, lines * TM_CACHE_LINE};
    const double start = tm_now();
    tm_parallel_for(threads, threads->team, read_lines, &region);
    return (double)(region.stream_bytes * STREAMS * threads->team) / (tm_now() - start);
}

typedef struct loop {
    int64_t (*run)(int64_t turns);
    int64_t operations;
} loop;

static void run_loop(void *argument, int worker, int workers) {
    loop *loop = argument;
    const int64_t operations = loop->run(LOOP_TURNS);
    if (worker == 0) loop->operations = operations * workers;
}

double tm_arithmetic_rate(const tm_threads *threads, tm_isa isa, const tm_type *type) {
    const tm_ceiling_loops *loops = tm_ceiling_loops_for(isa);
    if (!loops) return NAN;
    loop loop = {.run = tm_is_quantized(type)      ? loops->integers
                        : type->id == TUNEMUL_BF16 ? loops->bf16
                                                   : loops->floats};
    const double start = tm_now();
    tm_parallel_for(threads, threads->team, run_loop, &loop);
    return (double)loop.operations / (tm_now() - start);
}
