#include "profiler/engines/operands.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "machine/system.h"
#include "tune/workload.h"
#include "types/synthetic.h"

// A float of any width that is made of such bytes is normal, and so are its products.
void tm_fill_weights(void *weights, int64_t bytes, uint64_t seed) {
    tm_random random = {seed};
    uint64_t *words = weights;
    for (int64_t i = 0; i < bytes / 8; i++)
        words[i] = (tm_random_bits(&random) & 0x8f8f8f8f8f8f8f8fU) | 0x3030303030303030U;
}

// By all threads, so that the pages lie on each of their NUMA nodes.
static void fill_pool(void *argument, int worker, int workers) {
    enum { STRIPE = 2 << 20 };
    const tm_operands *operands = argument;
    for (int64_t at = (int64_t)worker * STRIPE; at < operands->pool_bytes;
         at += (int64_t)workers * STRIPE) {
        const int64_t bytes = tm_min(STRIPE, operands->pool_bytes - at);
        tm_fill_weights(operands->pool + at, bytes, (uint64_t)at);
        memmove(operands->small_page_pool + at, operands->pool + at, (size_t)bytes);
    }
}

tunemul_status tm_operands_make(const tm_machine *machine, const tm_threads *threads,
                                int64_t available_bytes, int64_t longest_side,
                                tm_operands *operands) {
    enum { DRAWN_FLOATS = 65521 };
    const int64_t least = tm_rotation_bytes(machine->topology.cache_bytes);
    const int64_t allowed = available_bytes / 2;
    *operands = (tm_operands){.pool_bytes = 4 * least <= allowed ? 2 * least : least,
                              .x_bytes = TM_PROMPT_BATCH * longest_side * (int64_t)sizeof(float)};
    const int64_t needed = operands->pool_bytes + 2 * operands->x_bytes + TM_MASK_BYTES;
    // Touching more than there is would get the process killed rather than an error.
    if (needed > allowed)
        return TM_FAIL(TUNEMUL_NO_MEMORY,
                       "measuring takes %" PRId64 " MiB, over half of the available memory",
                       needed >> 20);
    operands->spare_bytes = allowed - needed;
    operands->small_page_pool = operands->pool = tm_allocate(operands->pool_bytes);
    if (operands->pool && operands->spare_bytes >= 2 * operands->pool_bytes) {
        operands->spare_bytes -= operands->pool_bytes;
        tm_system_prefer_huge_pages(operands->pool, (size_t)operands->pool_bytes);
        operands->small_page_pool = tm_allocate(operands->pool_bytes);
    }
    operands->x = tm_allocate(operands->x_bytes);
    operands->y = tm_allocate(operands->x_bytes);
    operands->mask = tm_allocate(TM_MASK_BYTES);
    if (!operands->small_page_pool || !operands->x || !operands->y || !operands->mask)
        return TUNEMUL_NO_MEMORY;
    tm_parallel_for(threads, threads->team, fill_pool, operands);
    tm_random_activations(operands->x, 1, DRAWN_FLOATS, false, &(tm_random){1});
    tm_repeat_bytes(operands->x, DRAWN_FLOATS * sizeof(float), operands->x_bytes);
    tm_fill_routes(operands->routes);
    memset(operands->y, 0, (size_t)operands->x_bytes);
    memset(operands->mask, 0, TM_MASK_BYTES);
    return TUNEMUL_OK;
}

void tm_operands_free(tm_operands *operands) {
    if (operands->small_page_pool != operands->pool) tm_release(operands->small_page_pool);
    tm_release(operands->pool);
    tm_release(operands->x);
    tm_release(operands->y);
    tm_release(operands->mask);
}

int64_t tm_take_in_circle(int64_t *cursor, int64_t pool_bytes, int64_t bytes, int64_t alignment) {
    const int64_t taken = *cursor + bytes > pool_bytes ? 0 : *cursor;
    *cursor = taken + tm_round_up(bytes, alignment);
    return taken;
}

char *tm_operands_take(tm_operands *operands, int64_t bytes) {
    return operands->pool +
           tm_take_in_circle(&operands->cursor, operands->pool_bytes, bytes, TM_CACHE_LINE);
}
