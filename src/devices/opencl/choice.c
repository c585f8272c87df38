// Which OpenCL device is used.
#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "devices/gpu/names.h"
#include "devices/opencl/devices.h"

static const char platform_variable[] = "GGML_OPENCL_PLATFORM";
static const char device_variable[] = "GGML_OPENCL_DEVICE";

static int merit(const tm_opencl_info *info) {
    if (info->obstacle) return 0;
    if (info->is_cpu) return 1;
    return strcmp(info->kind, "gpu") != 0 ? 2 : info->is_integrated ? 3 : 4;
}

tunemul_status tm_opencl_choose(const tm_opencl_list *list, const tm_opencl_info **chosen) {
    const char *platform = tm_setting(NULL, platform_variable);
    const char *device = tm_setting(NULL, device_variable);
    char platforms[TM_GPU_CHOICES_BYTES] = "", devices[TM_GPU_CHOICES_BYTES] = "";
    bool has_platform = false;
    int index = 0; // counts through the platforms that match
    *chosen = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const tm_opencl_info *info = &list->items[i];
        if (info->index <= 0) tm_gpu_add_choice(platforms, info->platform_index, info->platform);
        if (!tm_gpu_matches(platform, info->platform_index, info->platform)) continue;
        has_platform = true;
        if (info->index < 0) continue;
        tm_gpu_add_choice(devices, index, info->name);
        if (tm_gpu_matches(device, index++, info->name) &&
            (!*chosen || merit(info) > merit(*chosen)))
            *chosen = info;
    }
    if (*chosen && !(*chosen)->obstacle) return TUNEMUL_OK;
    if (*chosen)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s cannot be used: %s", (*chosen)->name,
                       (*chosen)->obstacle);
    if (platform && !has_platform)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s is '%.64s'; the platforms are %s",
                       platform_variable, platform, platforms);
    if (device && index > 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s is '%.64s'; the devices are %s", device_variable,
                       device, devices);
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s has no device; the platforms are %s",
                   platform ? "the chosen platform" : "OpenCL", platforms);
}

bool tm_opencl_choice_is_set(void) {
    return tm_setting(NULL, platform_variable) || tm_setting(NULL, device_variable);
}
