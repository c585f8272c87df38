// Runs a product on one kernel: prepares X, cuts Y into tasks and feeds the kernel.
// The functions are a strategy's callbacks, whose `user` is a tm_blocking.
#pragma once

#include "backends/cpu/kernel.h"

typedef struct tm_blocking {
    const tm_kernel *kernel;
    int64_t columns; // of Y in one task, at most; a multiple of TM_PANEL
} tm_blocking;

bool tm_cpu_accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes);
tunemul_status tm_cpu_run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run);

// For tile kernels: every unit of every panel, unpacked.
int64_t tm_cpu_packed_bytes(void *user, const tunemul_product *product);
void tm_cpu_pack(void *user, const tunemul_product *product, void *packed);
