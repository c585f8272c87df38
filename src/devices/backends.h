// The built-in backends, and opening them by name.
#pragma once

#include "backends/backend.h"

extern const tm_backend tm_cpu_backend, tm_blas_backend, tm_opencl_backend, tm_cuda_backend;

// Opens the backends named in `wanted`. If that is NULL it opens the host's, and leaves the devices
// asleep. Fails if none is available. The logger must outlast them.
tunemul_status tm_backends_open(const tm_machine *machine, const char *wanted,
                                const tm_logger *logger, tm_backend_state states[TM_BACKEND_COUNT],
                                tm_strategies *list);

// Opens one that is asleep. TUNEMUL_UNSUPPORTED if it turns out not to be available.
tunemul_status tm_backend_wake(const tm_machine *machine, tm_backend_state states[TM_BACKEND_COUNT],
                               int index, tm_strategies *list);

void tm_backends_close(tm_backend_state states[TM_BACKEND_COUNT]);

// Fails unless the list names something, and each name is an available backend or is declared by
// one of the strategies.
tunemul_status tm_backends_check(const char *names, const tm_backend_state states[TM_BACKEND_COUNT],
                                 const tm_strategies *list);
