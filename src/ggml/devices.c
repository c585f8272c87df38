#include "ggml/devices.h"

#include <ctype.h>
#include <stdio.h>

#include "base/libraries.h"
#include "ggml/folder.h"
#include "types/type.h"

#define FIND(result, name, arguments)                                                              \
    TM_TRY(tm_ggml_find(devices->ggml.library, "ggml_" #name, &devices->name));

tunemul_status tm_ggml_load_devices(const char *folder, tm_ggml_devices *devices) {
    *devices = (tm_ggml_devices){0};
    TM_TRY(tm_ggml_load(folder, &devices->ggml));
    if (devices->ggml.is_fork)
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "'%s' holds ik_llama.cpp, which does not have ggml's device API", folder);
    GG_DEVICE_FUNCTIONS(FIND)
    *(void **)&devices->prec_set_acc = tm_library_find(devices->ggml.library, "ggml_prec_set_acc");
    if (!devices->prec_set_acc)
        TM_TRY(tm_ggml_find(devices->ggml.library, "ggml_flash_attn_ext_set_prec",
                            &devices->flash_attn_ext_set_prec));
    devices->build = tm_ggml_describe(&devices->ggml);
    const int64_t version = devices->build.version;
    if (version < TM_GGML_VERSION(1, 0, 0) || version >= TM_GGML_VERSION(2, 0, 0))
        return TUNEMUL_OK;
    GG_RECURRENT_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

void tm_ggml_sum_in_f32(const tm_ggml_devices *devices, gg_tensor *attention) {
    if (devices->prec_set_acc) devices->prec_set_acc(attention, GG_PRECISION_F32);
    else devices->flash_attn_ext_set_prec(attention, GG_PRECISION_F32);
}

const char *tm_ggml_backend_of(const tm_ggml_devices *devices, gg_device *device,
                               char name[TM_NAME_BYTES]) {
    const char *given = devices->backend_reg_name(devices->ggml.backend_dev_backend_reg(device));
    snprintf(name, TM_NAME_BYTES, "%s", strcmp(given, "MTL") == 0 ? "metal" : given);
    for (char *letter = name; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
    return name;
}

void *tm_ggml_device_function(const tm_ggml_devices *devices, gg_device *device, const char *name) {
    const tm_ggml *ggml = &devices->ggml;
    return ggml->backend_reg_get_proc_address(ggml->backend_dev_backend_reg(device), name);
}

tunemul_status tm_ggml_check_weight_type(int64_t version, tunemul_type type) {
    enum { Q8_1 = 9, Q8_K = 15, NVFP4 = 40, Q1_0 = 41, Q2_0 = 42, F8_E4M3 = 43 };
    const int64_t since = type == NVFP4           ? TM_GGML_VERSION(0, 9, 8)
                          : type == Q1_0          ? TM_GGML_VERSION(0, 10, 0)
                          : type == Q2_0          ? TM_GGML_VERSION(0, 15, 4)
                          : type == F8_E4M3       ? TM_GGML_VERSION(1, 0, 0)
                          : type <= TUNEMUL_MXFP4 ? 0
                                                  : INT64_MAX;
    const tm_type *known = tm_is_ggml_type(type) ? tm_type_find(type) : NULL;
    if (known && version >= since &&
        (known->decode || (tm_is_quantized(known) && type != Q8_1 && type != Q8_K)))
        return TUNEMUL_OK;
    char label[TM_NAME_BYTES];
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "this ggml is not known to multiply %s",
                   tm_type_label(type, label));
}
