// The ggml that loaded the plug-in.
#pragma once

#include "base/log.h"
#include "base/text.h"
#include "ggml/host.h"

// Beyond those that read and build graphs, and like them all public.
#define GG_HOST_FUNCTIONS(ROW)                                                                     \
    ROW(size_t, backend_dev_count, (void))                                                         \
    ROW(gg_device *, backend_dev_get, (size_t))                                                    \
    ROW(const char *, backend_reg_name, (gg_registry *))                                           \
    ROW(size_t, backend_reg_dev_count, (gg_registry *))                                            \
    ROW(gg_device *, backend_reg_dev_get, (gg_registry *, size_t))                                 \
    ROW(const char *, backend_dev_name, (gg_device *))                                             \
    ROW(int, backend_dev_type, (gg_device *))                                                      \
    ROW(bool, backend_dev_supports_op, (gg_device *, const gg_tensor *))                           \
    ROW(bool, backend_dev_offload_op, (gg_device *, const gg_tensor *))                            \
    ROW(gg_buffer *, backend_buft_alloc_buffer, (gg_buffer_type *, size_t))                        \
    ROW(void *, backend_buffer_get_base, (gg_buffer *))                                            \
    ROW(size_t, backend_buffer_get_size, (gg_buffer *))                                            \
    ROW(int, backend_graph_compute_async, (gg_backend *, gg_graph *))

typedef struct host_library {
    void *handle; // of libggml
    tm_ggml_host api;
    GG_HOST_FUNCTIONS(TM_GGML_FIELD)
    gg_registry *cpu_registry;
    gg_device *cpu;
    bool is_server; // of ggml's RPC
    char folder[TM_PATH_BYTES];
    tm_logger logger; // to standard error, since llama.cpp's programs silence ggml's log
} host_library;

// Set once, while the host loads the plug-in.
extern host_library host;

// `code` is any address in the host's libggml.
tunemul_status host_bind(const void *code);

// It asks the host's list of backends nothing, as that may be half built.
tunemul_status host_bind_cpu(gg_registry *registry);

void host_write_log(void *user, tunemul_log_level level, const char *message);
