// The CUDA backend.
#include <stdio.h>

#include "base/process.h"
#include "devices/cuda/methods.h"
#include "devices/gpu/strategies.h"

static tunemul_status open_cuda(const tm_machine *machine, tm_backend_state *opened,
                                tm_strategies *list) {
    opened->asked |= tm_setting(NULL, TM_CUDA_DEVICE_VARIABLE) != NULL;
    tm_cuda_list devices;
    const tm_cuda_info *info;
    const tm_cuda_module *module;
    tm_gpu *gpu;
    TM_TRY(tm_cuda_find_devices(&devices, &info));
    TM_TRY(tm_cuda_load_module(&module));
    TM_TRY(tm_cuda_acquire(info, module, &gpu));
    const bool has_cublas = tm_cublas_load() == TUNEMUL_OK;
    snprintf(opened->detail, sizeof opened->detail, "%s (compute capability %d.%d), driver for %s",
             info->name, info->capability / 10, info->capability % 10, devices.driver);
    TM_TRY(tm_gpu_add_strategies(gpu, tm_cuda_methods, has_cublas ? TM_CUDA_METHODS : TM_CUBLAS,
                                 machine, opened, list));
    if (!has_cublas) tm_append_item(opened->detail, sizeof opened->detail, "without cuBLAS");
    return TUNEMUL_OK;
}

const tm_backend tm_cuda_backend = {"cuda", open_cuda};
