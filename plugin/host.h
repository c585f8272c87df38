// The ggml that loaded the plug-in.
#pragma once

#include "base/log.h"
#include "ggml/build.h"

typedef struct gg_scheduler gg_scheduler;

enum { GG_USAGE_ANY = 0, GG_USAGE_WEIGHTS = 1, GG_MUST_COMPUTE = 16 };

typedef struct gg_device_properties {
    const char *name, *description;
    size_t free_bytes, total_bytes;
    int32_t type;
    const char *id;
    bool asynchronous, pinned_buffers, buffers_from_pointers, events;
    bool mapped_files; // padding before ggml 0.20
} gg_device_properties;

// Beyond those that benchmarks need, and like them all public.
#define GG_HOST_FUNCTIONS(ROW)                                                                     \
    ROW(const char *, op_name, (int))                                                              \
    ROW(int, graph_n_nodes, (gg_graph *))                                                          \
    ROW(gg_tensor *, graph_node, (gg_graph *, int))                                                \
    ROW(void, graph_add_node, (gg_graph *, gg_tensor *))                                           \
    ROW(void, graph_clear, (gg_graph *))                                                           \
    ROW(gg_tensor *, mul, (gg_context *, gg_tensor *, gg_tensor *))                                \
    ROW(gg_tensor *, mul_mat_id, (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *))            \
    ROW(gg_tensor *, flash_attn_ext,                                                               \
        (gg_context *, gg_tensor *, gg_tensor *, gg_tensor *, gg_tensor *, float, float, float))   \
    ROW(void, set_output, (gg_tensor *))                                                           \
    ROW(void, backend_tensor_get, (const gg_tensor *, void *, size_t, size_t))                     \
    ROW(size_t, backend_dev_count, (void))                                                         \
    ROW(gg_device *, backend_dev_get, (size_t))                                                    \
    ROW(void, backend_unload, (gg_registry *))                                                     \
    ROW(const char *, backend_reg_name, (gg_registry *))                                           \
    ROW(size_t, backend_reg_dev_count, (gg_registry *))                                            \
    ROW(gg_device *, backend_reg_dev_get, (gg_registry *, size_t))                                 \
    ROW(const char *, backend_dev_name, (gg_device *))                                             \
    ROW(const char *, backend_dev_description, (gg_device *))                                      \
    ROW(void, backend_dev_memory, (gg_device *, size_t *, size_t *))                               \
    ROW(int, backend_dev_type, (gg_device *))                                                      \
    ROW(void, backend_dev_get_props, (gg_device *, gg_device_properties *))                        \
    ROW(gg_buffer_type *, backend_dev_buffer_type, (gg_device *))                                  \
    ROW(gg_buffer *, backend_dev_buffer_from_host_ptr, (gg_device *, void *, size_t, size_t))      \
    ROW(bool, backend_dev_supports_op, (gg_device *, const gg_tensor *))                           \
    ROW(bool, backend_dev_supports_buft, (gg_device *, gg_buffer_type *))                          \
    ROW(bool, backend_dev_offload_op, (gg_device *, const gg_tensor *))                            \
    ROW(gg_buffer *, backend_buft_alloc_buffer, (gg_buffer_type *, size_t))                        \
    ROW(size_t, backend_buft_get_alignment, (gg_buffer_type *))                                    \
    ROW(bool, backend_buft_is_host, (gg_buffer_type *))                                            \
    ROW(gg_device *, backend_buft_get_device, (gg_buffer_type *))                                  \
    ROW(gg_buffer_type *, backend_buffer_get_type, (gg_buffer *))                                  \
    ROW(void *, backend_buffer_get_base, (gg_buffer *))                                            \
    ROW(size_t, backend_buffer_get_size, (gg_buffer *))                                            \
    ROW(int, backend_buffer_get_usage, (gg_buffer *))                                              \
    ROW(void, backend_buffer_set_usage, (gg_buffer *, int))                                        \
    ROW(const void *, backend_guid, (gg_backend *))                                                \
    ROW(const char *, backend_name, (gg_backend *))                                                \
    ROW(gg_device *, backend_get_device, (gg_backend *))                                           \
    ROW(int, backend_graph_compute_async, (gg_backend *, gg_graph *))                              \
    ROW(gg_scheduler *, backend_sched_new,                                                         \
        (gg_backend **, gg_buffer_type **, int, size_t, bool, bool))                               \
    ROW(int, backend_sched_graph_compute, (gg_scheduler *, gg_graph *))                            \
    ROW(gg_backend *, backend_sched_get_tensor_backend, (gg_scheduler *, gg_tensor *))

typedef struct host_library {
    void *handle;
    tm_ggml ggml;
    GG_HOST_FUNCTIONS(TM_GGML_FIELD)
    tm_ggml_build build;
    gg_device *cpu;
    bool is_server; // of ggml's RPC, which gives one device whole graphs, with no scheduler
    char folder[1024];
    tm_logger logger; // to standard error, since llama.cpp's programs silence ggml's log
} host_library;

// What a program may tell a backend that computes on the CPU.
typedef struct host_settings {
    int threads; // 0 until it does
    bool (*should_abort)(void *user);
    void *abort_user;
} host_settings;

// Set once, while the host loads the plug-in.
extern host_library host;

// `code` is any address in the host's libggml.
tunemul_status host_bind(const void *code);

// A handle that keeps the object around `code` loaded, and finds symbols in it and what it needs.
void *host_object(const void *code);

// Makes tm_openmp_for run on the runtime of the host's CPU backend.
tunemul_status host_bind_openmp(void);

void host_apply_settings(gg_backend *backend, const host_settings *settings);

void host_write_log(void *user, tunemul_log_level level, const char *message);
