#include "devices/cuda/devices.h"

#include <stdio.h>

#include "base/process.h"
#include "base/text.h"
#include "devices/cuda/library.h"
#include "devices/gpu/names.h"

enum { TURING = 75 };

static void describe(tm_cuda_info *info) {
    int major = 0, minor = 0, mode = 0;
    size_t bytes = 0;
    CUresult code = tm_cu.cuDeviceGet(&info->id, info->index);
    const CUdevice id = info->id;
    if (!code) code = tm_cu.cuDeviceGetName(info->name, sizeof info->name - 1, id);
    if (!code) code = tm_cu.cuDeviceTotalMem(&bytes, id);
    if (!code)
        code = tm_cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, id);
    if (!code)
        code = tm_cu.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, id);
    if (!code) code = tm_cu.cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, id);
    int integrated = 0;
    if (!code) code = tm_cu.cuDeviceGetAttribute(&integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, id);
    tm_keep_printable(info->name);
    info->is_integrated = integrated;
    info->memory_bytes = (int64_t)bytes;
    info->capability = 10 * major + minor;
    if (code) info->obstacle = "its driver does not describe it";
    else if (info->capability < TURING)
        info->obstacle = "it is older than Turing (compute capability 7.5)";
    else if (mode == CU_COMPUTEMODE_PROHIBITED) info->obstacle = "its compute mode is prohibited";
}

static tunemul_status choose(const tm_cuda_list *list, const tm_cuda_info **chosen) {
    const char *wanted = tm_setting(NULL, TM_CUDA_DEVICE_VARIABLE);
    char choices[TM_GPU_CHOICES_BYTES] = "";
    const tm_cuda_info *unusable = NULL;
    for (const tm_cuda_info *info = list->items; info < list->items + list->count; info++) {
        tm_gpu_add_choice(choices, info->index, info->name);
        if (!tm_gpu_matches(wanted, info->index, info->name)) continue;
        if (!info->obstacle) {
            *chosen = info;
            return TUNEMUL_OK;
        }
        if (!unusable) unusable = info;
    }
    if (unusable)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "device %d (%s) cannot be used: %s", unusable->index,
                       unusable->name, unusable->obstacle);
    if (list->count == 0) return TM_FAIL(TUNEMUL_UNSUPPORTED, "the driver finds no device");
    return TM_FAIL(TUNEMUL_UNSUPPORTED, TM_CUDA_DEVICE_VARIABLE " is '%.64s'; the devices are %s",
                   wanted, choices);
}

tunemul_status tm_cuda_find_devices(tm_cuda_list *list, const tm_cuda_info **chosen) {
    *list = (tm_cuda_list){0};
    *chosen = NULL;
    int version, count;
    TM_TRY(tm_cuda_load(&version));
    snprintf(list->driver, sizeof list->driver, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    if (tm_cuda_check(tm_cu.cuDeviceGetCount(&count), "count the devices") != TUNEMUL_OK)
        return TUNEMUL_UNSUPPORTED;
    for (; list->count < count && list->count < TM_MOST_CUDA_DEVICES; list->count++) {
        list->items[list->count].index = list->count;
        describe(&list->items[list->count]);
    }
    return choose(list, chosen);
}
