// ggml's public interface, as far as we use it. We link to no ggml: users bring their own.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct gg_context gg_context;
typedef struct gg_graph gg_graph;
typedef struct gg_buffer gg_buffer;
typedef struct gg_buffer_type gg_buffer_type;
typedef struct gg_backend gg_backend;
typedef struct gg_device gg_device;
typedef struct gg_registry gg_registry;

enum { GG_SOURCES = 10, GG_TYPE_I32 = 26 };
enum { GG_DEVICE_CPU = 0, GG_DEVICE_GPU = 1, GG_DEVICE_INTEGRATED_GPU = 2, GG_DEVICE_ACCEL = 3 };
enum { GG_NO_MEMORY = -2, GG_FAILED = -1, GG_SUCCESS = 0, GG_ABORTED = 1 };

// In ik_llama.cpp's fork the fields from `sources` on lie elsewhere.
typedef struct gg_tensor {
    int32_t type;
    gg_buffer *buffer;
    int64_t extents[4]; // the row's length first
    size_t strides[4];
    int32_t op; // numbered differently in each release
    int32_t parameters[16];
    int32_t flags;
    struct gg_tensor *sources[GG_SOURCES];
    struct gg_tensor *view_of;
    size_t view_offset;
    void *data;
    char name[64];
    void *extra;
    char padding[8];
} gg_tensor;

typedef struct gg_context_options {
    size_t bytes;
    void *memory;
    bool without_data;
} gg_context_options;

// Each is `ggml_` and this name in the library. These exist in the fork too.
#define GG_COMMON_FUNCTIONS(ROW)                                                                   \
    ROW(gg_context *, init, (gg_context_options))                                                  \
    ROW(void, free, (gg_context *))                                                                \
    ROW(size_t, tensor_overhead, (void))                                                           \
    ROW(size_t, graph_overhead_custom, (size_t, bool))                                             \
    ROW(gg_tensor *, new_tensor_3d, (gg_context *, int, int64_t, int64_t, int64_t))                \
    ROW(void *, get_data, (const gg_tensor *))                                                     \
    ROW(gg_tensor *, mul_mat, (gg_context *, gg_tensor *, gg_tensor *))                            \
    ROW(gg_graph *, new_graph_custom, (gg_context *, size_t, bool))                                \
    ROW(void, build_forward_expand, (gg_graph *, gg_tensor *))                                     \
    ROW(gg_buffer_type *, backend_cpu_buffer_type, (void))                                         \
    ROW(gg_buffer *, backend_cpu_buffer_from_ptr, (void *, size_t))                                \
    ROW(gg_buffer *, backend_alloc_ctx_tensors_from_buft, (gg_context *, gg_buffer_type *))        \
    ROW(const char *, backend_buft_name, (gg_buffer_type *))                                       \
    ROW(void, backend_buffer_free, (gg_buffer *))                                                  \
    ROW(void, backend_tensor_alloc, (gg_buffer *, gg_tensor *, void *))                            \
    ROW(void, backend_tensor_set, (gg_tensor *, const void *, size_t, size_t))                     \
    ROW(bool, backend_supports_op, (gg_backend *, const gg_tensor *))                              \
    ROW(int, backend_graph_compute, (gg_backend *, gg_graph *))                                    \
    ROW(void, backend_free, (gg_backend *))

#define GG_MAINLINE_FUNCTIONS(ROW)                                                                 \
    ROW(const char *, version, (void))                                                             \
    ROW(void, log_set, (void (*)(int, const char *, void *), void *))                              \
    ROW(gg_backend *, backend_dev_init, (gg_device *, const char *))                               \
    ROW(gg_registry *, backend_dev_backend_reg, (gg_device *))                                     \
    ROW(void *, backend_reg_get_proc_address, (gg_registry *, const char *))

#define GG_FORK_FUNCTIONS(ROW)                                                                     \
    ROW(gg_backend *, backend_cpu_init, (void))                                                    \
    ROW(void, backend_cpu_set_n_threads, (gg_backend *, int))
