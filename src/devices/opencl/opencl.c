// The OpenCL backend. Opening it only asks the driver about devices: nothing is compiled.
#include <stdio.h>
#include <stdlib.h>

#include "devices/gpu/strategies.h"
#include "devices/opencl/methods.h"

static tunemul_status open_device(const tm_opencl_info *info, const tm_machine *machine,
                                  tm_backend_state *opened, tm_strategies *list) {
    const bool has_clblast = tm_clblast_load() == TUNEMUL_OK;
    tm_gpu_method methods[TM_MOST_OPENCL_METHODS];
    const size_t count = tm_opencl_methods(info, has_clblast, methods);
    if (count == 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the work-groups of %s are too small for our kernels",
                       info->name);
    snprintf(opened->detail, sizeof opened->detail, "%s (%s), driver %s", info->name, info->kind,
             info->driver);
    tm_gpu *gpu;
    TM_TRY(tm_gpu_acquire(opened->name, info->id, tm_opencl_open, info, &gpu));
    TM_TRY(tm_gpu_add_strategies(gpu, methods, count, machine, opened, list));
    if (!has_clblast) tm_append_item(opened->detail, sizeof opened->detail, "without CLBlast");
    return TUNEMUL_OK;
}

static tunemul_status open_opencl(const tm_machine *machine, tm_backend_state *opened,
                                  tm_strategies *list) {
    opened->asked |= tm_opencl_choice_is_set();
    tm_opencl_list devices;
    const tm_opencl_info *chosen;
    tunemul_status status = tm_opencl_list_devices(&devices);
    if (status == TUNEMUL_OK) status = tm_opencl_choose(&devices, &chosen);
    if (status == TUNEMUL_OK) status = open_device(chosen, machine, opened, list);
    free(devices.items);
    return status;
}

const tm_backend tm_opencl_backend = {"opencl", open_opencl};
