#include "devices/opencl/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/signals.h"
#include "base/size.h"
#include "base/text.h"
#include "devices/opencl/library.h"
#include "machine/system.h"

enum { MOST_PLATFORMS = 32, MOST_DEVICES = 64, LONGEST_ANSWER = 16384 };

// What a driver does not answer stays zero, which counts against the device.
static int64_t number_of(cl_device_id id, cl_device_info what) {
    uint64_t value = 0; // narrower answers fill its low bytes
    tm_cl.GetDeviceInfo(id, what, sizeof value, &value, NULL);
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static const char *text_of(cl_device_id id, cl_device_info what, char answer[LONGEST_ANSWER]) {
    if (tm_cl.GetDeviceInfo(id, what, LONGEST_ANSWER, answer, NULL) != CL_SUCCESS) answer[0] = '\0';
    return answer;
}

static void copy_text(const char *text, char copy[TM_OPENCL_TEXT_BYTES]) {
    text += strspn(text, " ");
    size_t length = strnlen(text, TM_OPENCL_TEXT_BYTES - 1);
    while (length > 0 && text[length - 1] == ' ') length--;
    memcpy(copy, text, length);
    copy[length] = '\0';
    tm_keep_printable(copy);
}

static const char *obstacle_of(cl_device_id id, char answer[LONGEST_ANSWER]) {
    // The specification fixes the form "OpenCL C MAJOR.MINOR ...".
    if (strcmp(text_of(id, CL_DEVICE_OPENCL_C_VERSION, answer), "OpenCL C 1.2") < 0)
        return "it is older than OpenCL 1.2";
    if (!number_of(id, CL_DEVICE_AVAILABLE)) return "its driver says that it is not available";
    if (!number_of(id, CL_DEVICE_COMPILER_AVAILABLE)) return "its driver has no compiler";
    return number_of(id, CL_DEVICE_ENDIAN_LITTLE) ? NULL : "it is big-endian";
}

static void describe(cl_device_id id, tm_opencl_info *info) {
    char answer[LONGEST_ANSWER];
    const int64_t type = number_of(id, CL_DEVICE_TYPE);
    size_t sides[16] = {0};
    tm_cl.GetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides, NULL);
    info->id = id;
    copy_text(text_of(id, CL_DEVICE_NAME, answer), info->name);
    copy_text(text_of(id, CL_DRIVER_VERSION, answer), info->driver);
    info->is_cpu = type & CL_DEVICE_TYPE_CPU; // a simulator claims every type
    info->kind = info->is_cpu ? "cpu" : type & CL_DEVICE_TYPE_GPU ? "gpu" : "accelerator";
    info->obstacle = obstacle_of(id, answer);
    info->is_integrated = number_of(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
    info->has_halves = strstr(text_of(id, CL_DEVICE_EXTENSIONS, answer), "cl_khr_fp16");
    info->memory_bytes = number_of(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->largest_buffer = number_of(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->local_bytes = number_of(id, CL_DEVICE_LOCAL_MEM_SIZE);
    info->largest_group = number_of(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    for (int i = 0; i < 2; i++) info->largest_sides[i] = (int64_t)sides[i];
}

int64_t tm_opencl_free_bytes(const tm_opencl_info *info) {
    enum { AMD_FREE_KIB = 0x4039 }; // of cl_amd_device_attribute_query: in all, and in one piece
    size_t kib[4] = {0};
    tm_system_memory host;
    if (info->is_cpu || info->is_integrated)
        return tm_system_read_memory("", &host) == TUNEMUL_OK
                   ? tm_min(host.available_bytes, info->memory_bytes)
                   : -1;
    if (tm_cl.GetDeviceInfo(info->id, AMD_FREE_KIB, sizeof kib, kib, NULL) != CL_SUCCESS) return -1;
    return kib[0] < (uint64_t)info->memory_bytes >> 10 ? (int64_t)kib[0] << 10 : info->memory_bytes;
}

static tunemul_status add_platform(cl_platform_id platform, int index, tm_opencl_list *list) {
    char name[1024] = "";
    tm_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    cl_device_id ids[MOST_DEVICES];
    cl_uint count = 0;
    if (tm_cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) != CL_SUCCESS)
        count = 0;
    for (int i = 0; i < tm_clamp(count, 1, MOST_DEVICES); i++) {
        tm_opencl_info *items = tm_grow(list->items, list->count, sizeof *items);
        if (!items) return TM_OUT_OF_MEMORY();
        list->items = items;
        tm_opencl_info *info = &items[list->count++];
        info->platform_index = index;
        info->index = count > 0 ? i : -1;
        copy_text(name, info->platform);
        if (count > 0) describe(ids[i], info);
        else info->obstacle = "the platform has no device";
    }
    return TUNEMUL_OK;
}

static tunemul_status add_platforms(tm_opencl_list *list) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    if (tm_cl.GetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "no OpenCL driver is installed");
    for (int i = 0; i < tm_min(count, MOST_PLATFORMS); i++)
        TM_TRY(add_platform(platforms[i], i, list));
    return TUNEMUL_OK;
}

tunemul_status tm_opencl_list_devices(tm_opencl_list *list) {
    *list = (tm_opencl_list){0};
    if (tm_opencl_load() != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "cannot use the OpenCL loader: %s",
                       tunemul_last_error());
    tm_signals_save(); // the loader loads the drivers at its first call
    const tunemul_status status = add_platforms(list);
    tm_signals_restore();
    return status;
}
