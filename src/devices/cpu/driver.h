// The CPU's strategies: a matmul's two phases, on the library's own parallel-for.
#pragma once

#include "backends/kernel_table.h"
#include "backends/run.h"
#include "ops/matmul.h"

// A strategy's callbacks, whose `user` is a tm_blocking. Only tile kernels pack.
bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes);
tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run);
int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product);
void tm_cpu_pack(void *user, const tunemul_product *product, void *packed);

// Both are NULL for a strategy of another backend.
static inline const tm_blocking *tm_cpu_blocking(const tm_strategy *strategy) {
    return strategy->run == tm_cpu_run ? strategy->user : NULL;
}

static inline const tm_kernel *tm_cpu_kernel(const tm_strategy *strategy) {
    return tm_cpu_blocking(strategy) ? tm_cpu_blocking(strategy)->kernel : NULL;
}
