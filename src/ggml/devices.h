// The devices of a build of mainline ggml, through its public device API.
#pragma once

#include "base/text.h"
#include "ggml/build.h"

enum { GG_PRECISION_F32 = 10, GG_HOLDS_WEIGHTS = 1 };

#define GG_DEVICE_FUNCTIONS(ROW)                                                                   \
    ROW(size_t, backend_dev_count, (void))                                                         \
    ROW(gg_device *, backend_dev_get, (size_t))                                                    \
    ROW(const char *, backend_dev_name, (gg_device *))                                             \
    ROW(const char *, backend_dev_description, (gg_device *))                                      \
    ROW(void, backend_dev_memory, (gg_device *, size_t *, size_t *))                               \
    ROW(int, backend_dev_type, (gg_device *))                                                      \
    ROW(gg_buffer_type *, backend_dev_buffer_type, (gg_device *))                                  \
    ROW(bool, backend_dev_supports_op, (gg_device *, const gg_tensor *))                           \
    ROW(const char *, backend_reg_name, (gg_registry *))                                           \
    ROW(gg_buffer *, backend_buft_alloc_buffer, (gg_buffer_type *, size_t))                        \
    ROW(size_t, backend_buft_get_alloc_size, (gg_buffer_type *, const gg_tensor *))                \
    ROW(void, backend_buffer_set_usage, (gg_buffer *, int))                                        \
    ROW(void, backend_tensor_get, (const gg_tensor *, void *, size_t, size_t))                     \
    ROW(void, backend_synchronize, (gg_backend *))                                                 \
    ROW(gg_tensor *, add, (gg_context *, gg_tensor *, gg_tensor *))                                \
    ROW(gg_tensor *, mul, (gg_context *, gg_tensor *, gg_tensor *))                                \
    ROW(gg_tensor *, rms_norm, (gg_context *, gg_tensor *, float))                                 \
    ROW(gg_tensor *, swiglu_split, (gg_context *, gg_tensor *, gg_tensor *))                       \
    ROW(gg_tensor *, mul_mat_id, (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *))            \
    ROW(gg_tensor *, flash_attn_ext,                                                               \
        (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *, float, float, float))

// Their arguments differ before ggml 1.0, where they stay NULL.
#define GG_RECURRENT_FUNCTIONS(ROW)                                                                \
    ROW(gg_tensor *, cont, (gg_context *, gg_tensor *))                                            \
    ROW(gg_tensor *, concat, (gg_context *, gg_tensor *, gg_tensor *, int))                        \
    ROW(gg_tensor *, get_rows, (gg_context *, gg_tensor *, gg_tensor *))                           \
    ROW(gg_tensor *, ssm_conv, (gg_context *, gg_tensor *, gg_tensor *))                           \
    ROW(gg_tensor *, ssm_scan,                                                                     \
        (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *,            \
         gg_tensor *, gg_tensor *, int64_t))                                                       \
    ROW(gg_tensor *, gated_delta_net,                                                              \
        (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *,            \
         gg_tensor *, int64_t))

typedef struct tm_ggml_devices {
    tm_ggml ggml;
    tm_ggml_build build;
    GG_DEVICE_FUNCTIONS(TM_GGML_FIELD)
    GG_RECURRENT_FUNCTIONS(TM_GGML_FIELD)
    // One of these sets the precision of attention's sums. ggml 1.0 has only the first.
    bool (*prec_set_acc)(gg_tensor *, int);
    void (*flash_attn_ext_set_prec)(gg_tensor *, int);
} tm_ggml_devices;

// As tm_ggml_load.
tunemul_status tm_ggml_load_devices(const char *folder, tm_ggml_devices *devices);

// The name of the device's backend, in lower case: "cpu", "blas", "metal".
const char *tm_ggml_backend_of(const tm_ggml_devices *devices, gg_device *device,
                               char name[TM_NAME_BYTES]);

// A function that the device's backend offers by name, or NULL.
void *tm_ggml_device_function(const tm_ggml_devices *devices, gg_device *device, const char *name);

// Makes flash attention sum in F32, as llama.cpp does.
void tm_ggml_sum_in_f32(const tm_ggml_devices *devices, gg_tensor *attention);

// ggml cannot be asked: it aborts on a type that it lacks, or has only for other uses than weights.
// `version` is a tm_ggml_build's.
tunemul_status tm_ggml_check_weight_type(int64_t version, tunemul_type type);
