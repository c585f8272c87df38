// The ggml that loaded the plug-in.
#pragma once

#include "base/log.h"
#include "base/text.h"
#include "ggml/host.h"

// Of ggml's list of backends, which Ollama hides. There they are NULL.
#define GG_LIST_FUNCTIONS(ROW)                                                                     \
    ROW(size_t, backend_dev_count, (void))                                                         \
    ROW(gg_device *, backend_dev_get, (size_t))

// Beyond those that read and build graphs, and like them all public.
#define GG_HOST_FUNCTIONS(ROW)                                                                     \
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
    void *handle; // in which its functions are found
    tm_ggml_host api;
    GG_HOST_FUNCTIONS(TM_GGML_FIELD)
    GG_LIST_FUNCTIONS(TM_GGML_FIELD)
    gg_registry *cpu_registry;
    gg_device *cpu;
    bool is_server; // of ggml's RPC
    char folder[TM_PATH_BYTES];
    tm_logger logger; // to standard error, since llama.cpp's programs silence ggml's log
} host_library;

// Set once, while the host loads the plug-in.
extern host_library host;

tunemul_status host_bind(void *library);

// NULL if ggml lists no CPU, or hides its list.
gg_registry *host_listed_cpu(void);

// It asks the host's list of backends nothing, as that may be half built.
tunemul_status host_bind_cpu(gg_registry *registry);

// llama-cpp-python discards standard error while it starts, so the start-up line may be held until
// the next call of either function, or until the program ends.
void host_write_log(void *user, tunemul_log_level level, const char *message);
void host_write_held_line(void);
