// Runs a product on one kernel: prepares X, and feeds the kernel task by task.
#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/routing.h"
#include "backends/run.h"

typedef struct tm_blocking {
    const tm_kernel *kernel;
    int64_t columns; // of Y in one task, at most; a panel times a power of two
} tm_blocking;

// A strategy's callbacks, whose `user` is a tm_blocking. Only tile kernels pack.
bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes);
tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run);
int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product);
void tm_cpu_pack(void *user, const tunemul_product *product, void *packed);

// NULL for a strategy of another backend.
static inline const tm_kernel *tm_cpu_kernel(const tm_strategy *strategy) {
    return strategy->run == tm_cpu_run ? ((const tm_blocking *)strategy->user)->kernel : NULL;
}

// The list's strategy with this one's kernel and blocking, and the most threads.
const tm_strategy *tm_cpu_on_most_threads(const tm_strategies *list, const tm_strategy *strategy);

// More than a strategy's callbacks can express. The strategy is the CPU's, and accepts the product.
typedef struct tm_cpu_call {
    const tm_strategy *strategy;
    const tunemul_product *product;
    const tm_routing *routing; // may be NULL
    // The workspace's last call had the same rows, in the same groups, and the same format.
    bool x_is_prepared;
} tm_cpu_call;

int64_t tm_cpu_workspace(const tm_cpu_call *call);
void tm_cpu_multiply(const tm_cpu_call *call, const tm_threads *threads, void *workspace);
