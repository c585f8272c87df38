// Which OpenCL device is used.
#include <stdio.h>
#include <string.h>

#include "backends/opencl/devices.h"
#include "base/text.h"

static const char platform_variable[] = "GGML_OPENCL_PLATFORM";
static const char device_variable[] = "GGML_OPENCL_DEVICE";

// Longer numbers, such as 3060, are parts of names.
enum { LONGEST_INDEX = 2, CHOICES_BYTES = 800 };

static bool matches(const char *wanted, int index, const char *name) {
    if (!wanted) return true;
    const size_t digits = strspn(wanted, "0123456789");
    if (wanted[digits] != '\0' || digits > LONGEST_INDEX) return strcasestr(name, wanted) != NULL;
    int number = 0;
    for (size_t i = 0; i < digits; i++) number = 10 * number + wanted[i] - '0';
    return number == index;
}

static void add_choice(char choices[CHOICES_BYTES], int index, const char *name) {
    char item[TM_OPENCL_TEXT_BYTES + 16];
    snprintf(item, sizeof item, "%d (%s)", index, name);
    tm_append_item(choices, CHOICES_BYTES, item);
}

static int merit(const tm_opencl_info *info) {
    if (info->obstacle) return 0;
    if (info->is_cpu) return 1;
    return strcmp(info->kind, "gpu") != 0 ? 2 : info->is_integrated ? 3 : 4;
}

tunemul_status tm_opencl_choose(const tm_opencl_list *list, const tm_opencl_info **chosen) {
    const char *platform = tm_setting(NULL, platform_variable);
    const char *device = tm_setting(NULL, device_variable);
    char platforms[CHOICES_BYTES] = "", devices[CHOICES_BYTES] = "";
    bool has_platform = false;
    int index = 0; // counts through the platforms that match
    *chosen = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const tm_opencl_info *info = &list->items[i];
        if (info->index <= 0) add_choice(platforms, info->platform_index, info->platform);
        if (!matches(platform, info->platform_index, info->platform)) continue;
        has_platform = true;
        if (info->index < 0) continue;
        add_choice(devices, index, info->name);
        if (matches(device, index++, info->name) && (!*chosen || merit(info) > merit(*chosen)))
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
