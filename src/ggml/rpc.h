// The client of ggml's RPC. It aborts the process when a connection breaks, and has no timeouts.
#pragma once

#include "ggml/devices.h"

typedef struct gg_scheduler gg_scheduler;

#define GG_RPC_FUNCTIONS(ROW)                                                                      \
    ROW(gg_registry *, backend_reg_by_name, (const char *))                                        \
    ROW(size_t, backend_reg_dev_count, (gg_registry *))                                            \
    ROW(gg_device *, backend_reg_dev_get, (gg_registry *, size_t))                                 \
    ROW(size_t, backend_buft_get_alignment, (gg_buffer_type *))                                    \
    ROW(size_t, backend_buft_get_max_size, (gg_buffer_type *))                                     \
    ROW(size_t, backend_buft_get_alloc_size, (gg_buffer_type *, const gg_tensor *))                \
    ROW(void, backend_tensor_copy, (const gg_tensor *, gg_tensor *))                               \
    ROW(gg_scheduler *, backend_sched_new,                                                         \
        (gg_backend **, gg_buffer_type **, int, size_t, bool, bool))                               \
    ROW(void, backend_sched_reset, (gg_scheduler *))                                               \
    ROW(bool, backend_sched_alloc_graph, (gg_scheduler *, gg_graph *))                             \
    ROW(int, backend_sched_graph_compute, (gg_scheduler *, gg_graph *))                            \
    ROW(void, backend_sched_free, (gg_scheduler *))

typedef struct tm_ggml_rpc {
    tm_ggml_devices devices;
    GG_RPC_FUNCTIONS(TM_GGML_FIELD)
    gg_registry *(*add_server)(const char *endpoint);
} tm_ggml_rpc;

// As tm_ggml_load. It connects to nothing.
tunemul_status tm_ggml_load_rpc(const char *folder, tm_ggml_rpc *rpc);

// `*server` lists its devices. This takes over ggml's log.
tunemul_status tm_ggml_connect(const tm_ggml_rpc *rpc, const char *endpoint, gg_registry **server);
