#include "profiler/server.h"

#include <stdio.h>
#include <stdlib.h>

#include "profiler/engines/rpc_engine.h"
#include "profiler/probe.h"
#include "profiler/probes/inventory.h"
#include "profiler/probes/link.h"
#include "profiler/probes/results.h"

static const double link_share = 0.06; // of the budget

typedef struct visit {
    const tm_ggml_rpc *rpc;
    const tunemul_probe_options *options;
    gg_registry *server;
    tm_wanted wanted;
    tm_watch watch;
    tm_node *node;
} visit;

void tm_server_node(const char *endpoint, tm_node *node) {
    static const char untold[] = "an RPC server does not tell";
    *node = (tm_node){.threads = TM_UNKNOWN};
    TM_SET_TEXT(node->name, endpoint);
    TM_SET_TEXT(node->rpc, endpoint);
    TM_SET_TEXT(node->release, tunemul_version());
    TM_SET_TEXT(node->cpu.missing, untold);
    TM_SET_TEXT(node->memory.missing, untold);
    TM_SET_TEXT(node->disk.missing, untold);
    TM_SET_TEXT(node->model.missing, "a server has no model");
}

// ggml calls every remote device a GPU. A host's memory shows in buffers of any size, and in being
// all free or, on Windows, aligned as a CPU's. BLAS uses it too, and reports none.
static const char *kind_of(const tm_ggml_rpc *rpc, gg_buffer_type *memory,
                           const tm_profile_device *device) {
    if (rpc->backend_buft_get_max_size(memory) != SIZE_MAX) return TM_KIND_GPU;
    const bool is_aligned =
        rpc->backend_buft_get_alignment(memory) ==
        rpc->backend_buft_get_alignment(rpc->devices.ggml.backend_cpu_buffer_type());
    if (device->total_bytes == TM_UNKNOWN) return is_aligned ? TM_KIND_ACCELERATOR : TM_KIND_GPU;
    return is_aligned || device->free_bytes == device->total_bytes ? TM_KIND_CPU : TM_KIND_GPU;
}

static tunemul_status list_device(const visit *visit, size_t index) {
    const tm_ggml_devices *api = &visit->rpc->devices;
    gg_device *handle = visit->rpc->backend_reg_dev_get(visit->server, index);
    gg_buffer_type *memory = api->backend_dev_buffer_type(handle);
    if (!memory) return TM_FAIL(TUNEMUL_IO, "it went away after its first answer");
    tm_profile_device *device = &visit->node->devices[index];
    snprintf(device->name, sizeof device->name, "RPC%zu", index);
    TM_SET_TEXT(device->source, TM_SOURCE_GGML);
    tm_ggml_backend_of(api, handle, device->backend);
    tm_read_device_memory(api, handle, device);
    TM_SET_TEXT(device->kind, kind_of(visit->rpc, memory, device));
    if (strcmp(device->kind, TM_KIND_CPU) == 0)
        visit->node->memory = (tm_profile_memory){.total_bytes = device->total_bytes,
                                                  .available_bytes = device->free_bytes,
                                                  .swap_total_bytes = TM_UNKNOWN,
                                                  .swap_available_bytes = TM_UNKNOWN};
    return tm_watch_go_on(&visit->watch);
}

static bool runs_layers(const tm_profile_device *device) {
    return strcmp(device->kind, TM_KIND_ACCELERATOR) != 0;
}

// In an equal share of the time that is left.
static tunemul_status measure_device(const visit *visit, size_t index) {
    tm_node *node = visit->node;
    const tm_profile_device *device = &node->devices[index];
    double shares = 0;
    for (size_t i = index; i < node->device_count; i++) shares += runs_layers(&node->devices[i]);
    const double now = tm_now(), end = now + (visit->watch.end - now) / shares;
    const tm_remote_device remote = {visit->rpc,
                                     &visit->watch,
                                     visit->rpc->backend_reg_dev_get(visit->server, index),
                                     strcmp(device->kind, TM_KIND_CPU) == 0,
                                     device->free_bytes == TM_UNKNOWN ? TM_ASSUMED_BYTES
                                                                      : device->free_bytes,
                                     1e-6 * node->links->latency_us.median};
    tm_cases cases = {0};
    tm_add_device_cases(&cases, &visit->wanted, node, index);
    tm_probe_engine *engine = NULL;
    const bool is_open =
        tm_rpc_engine_open(&remote, visit->wanted.longest_side, &engine) == TUNEMUL_OK;
    tm_assign_engine(&cases, 0, engine, tunemul_last_error());
    const tunemul_status status =
        tm_complete_cases(&cases, visit->options->passes, end, &visit->watch, node);
    if (is_open) engine->close(engine);
    return status;
}

static tunemul_status measure(visit *visit) {
    const tm_ggml_rpc *rpc = visit->rpc;
    tm_node *node = visit->node;
    TM_TRY(tm_ggml_connect(rpc, node->rpc, &visit->server));
    TM_TRY(tm_watch_go_on(&visit->watch));
    const size_t count = rpc->backend_reg_dev_count(visit->server);
    node->devices = calloc(count, sizeof *node->devices);
    node->links = calloc(1, sizeof *node->links);
    if (!node->devices || !node->links) return TM_OUT_OF_MEMORY();
    node->device_count = count;
    node->link_count = 1;
    for (size_t i = 0; i < count; i++) TM_TRY(list_device(visit, i));
    TM_SET_TEXT(node->links->to, node->name);
    TM_TRY(tm_probe_link(
        &rpc->devices,
        rpc->devices.backend_dev_buffer_type(rpc->backend_reg_dev_get(visit->server, 0)),
        link_share * visit->options->budget_seconds, &visit->watch, node->links));
    // Anything but a large matmul would end a server that offers BLAS.
    for (size_t i = 0; i < count; i++)
        if (runs_layers(&node->devices[i])) TM_TRY(measure_device(visit, i));
    return TUNEMUL_OK;
}

tunemul_status tm_probe_server(const tm_ggml_rpc *rpc, const tunemul_probe_options *options,
                               const tm_model *model, tm_node *node) {
    visit visit = {.rpc = rpc, .options = options, .watch = tm_start_watch(options), .node = node};
    tm_parts parts = {0};
    tunemul_status status = model ? tm_model_parts(model, &parts) : TUNEMUL_OK;
    if (status == TUNEMUL_OK) {
        tm_find_wanted(NULL, options->types, options->type_count, model, &parts, &visit.wanted);
        status = measure(&visit);
    }
    tm_parts_free(&parts);
    return status;
}
