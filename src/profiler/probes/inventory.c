#include "profiler/probes/inventory.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/size.h"
#include "devices/gpu/strategies.h"
#include "profiler/engines/own_engine.h"

static size_t ggml_count(const tm_inventory *inventory) {
    return inventory->ggml ? inventory->ggml->backend_dev_count() : 0;
}

// The first whose backend is in the list, or NULL.
static gg_device *ggml_device_of(const tm_inventory *inventory, const char *backends) {
    for (size_t i = 0; i < ggml_count(inventory); i++) {
        char backend[TM_NAME_BYTES];
        gg_device *device = inventory->ggml->backend_dev_get(i);
        if (tm_backend_listed(backends, tm_ggml_backend_of(inventory->ggml, device, backend)))
            return device;
    }
    return NULL;
}

gg_device *tm_inventory_ggml_device(const tm_inventory *inventory,
                                    const tm_profile_device *device) {
    if (strcmp(device->source, TM_SOURCE_GGML) != 0) return NULL;
    for (size_t i = 0; i < ggml_count(inventory); i++) {
        gg_device *found = inventory->ggml->backend_dev_get(i);
        if (strncmp(inventory->ggml->backend_dev_name(found), device->name,
                    sizeof device->name - 1) == 0)
            return found;
    }
    return NULL;
}

static tunemul_status check_wanted(const tm_inventory *inventory) {
    const tunemul_context *context = inventory->context;
    const char *rest = inventory->wanted;
    char name[TM_NAME_BYTES] = "";
    tm_next_item(&rest, name);
    do {
        if (!ggml_device_of(inventory, name))
            TM_TRY(tm_backends_check(name, context->backends, &context->tuner.strategies));
    } while (tm_next_item(&rest, name));
    return TUNEMUL_OK;
}

static tunemul_status add_device(const tm_profile_device *device, tm_node *node) {
    tm_profile_device *devices = tm_grow(node->devices, node->device_count, sizeof *devices);
    if (!devices) return TM_OUT_OF_MEMORY();
    node->devices = devices;
    devices[node->device_count++] = *device;
    return TUNEMUL_OK;
}

static tm_profile_device host_device(const tm_inventory *inventory, const char *source,
                                     bool is_cpu) {
    tm_profile_device device = {.total_bytes = inventory->memory->total_bytes,
                                .free_bytes = inventory->memory->available_bytes};
    TM_SET_TEXT(device.source, source);
    TM_SET_TEXT(device.kind, is_cpu ? TM_KIND_CPU : TM_KIND_ACCELERATOR);
    return device;
}

static void describe_gpu(const tm_gpu *gpu, tm_profile_device *device) {
    device->total_bytes = gpu->total_bytes > 0 ? gpu->total_bytes : TM_UNKNOWN;
    device->free_bytes = gpu->free_bytes > 0 ? gpu->free_bytes : TM_UNKNOWN;
    if (!gpu->is_cpu)
        TM_SET_TEXT(device->kind, gpu->is_integrated ? TM_KIND_INTEGRATED_GPU : TM_KIND_GPU);
}

static bool waits_to_be_asked(const tm_inventory *inventory, const tm_backend_state *state) {
    const tm_strategy *strategy = tm_device_strategy(&inventory->context->tuner, state->name);
    return !inventory->wanted && strategy && strategy->device->on_request;
}

static tunemul_status add_own(const tm_inventory *inventory, const tm_backend_state *state,
                              tm_node *node) {
    if (!state->available || !tm_backend_listed(inventory->wanted, state->name) ||
        waits_to_be_asked(inventory, state))
        return TUNEMUL_OK;
    tm_profile_device device =
        host_device(inventory, TM_SOURCE_OWN, state == inventory->context->backends);
    TM_SET_TEXT(device.name, state->name);
    TM_SET_TEXT(device.backend, state->name);
    TM_SET_TEXT(device.description, state->detail);
    const tm_strategy *strategy = tm_device_strategy(&inventory->context->tuner, state->name);
    if (strategy) describe_gpu(tm_gpu_of(strategy), &device);
    return add_device(&device, node);
}

void tm_read_device_memory(const tm_ggml_devices *ggml, gg_device *handle,
                           tm_profile_device *device) {
    size_t spare = 0, total = 0;
    ggml->backend_dev_memory(handle, &spare, &total);
    const bool says = total > 0 && total <= INT64_MAX;
    device->total_bytes = says ? (int64_t)total : TM_UNKNOWN;
    device->free_bytes = says && spare <= total ? (int64_t)spare : TM_UNKNOWN;
}

// ggml's CPU calls all of the host's memory free, and its BLAS has none, so both get our figures.
static tunemul_status add_ggml(const tm_inventory *inventory, gg_device *handle, tm_node *node) {
    const tm_ggml_devices *ggml = inventory->ggml;
    const int type = ggml->backend_dev_type(handle);
    tm_profile_device device = host_device(inventory, TM_SOURCE_GGML, type == GG_DEVICE_CPU);
    tm_ggml_backend_of(ggml, handle, device.backend);
    if (!tm_backend_listed(inventory->wanted, device.backend)) return TUNEMUL_OK;
    TM_SET_TEXT(device.name, ggml->backend_dev_name(handle));
    TM_SET_TEXT(device.description, ggml->backend_dev_description(handle));
    if (type == GG_DEVICE_GPU || type == GG_DEVICE_INTEGRATED_GPU) {
        tm_read_device_memory(ggml, handle, &device);
        TM_SET_TEXT(device.kind, type == GG_DEVICE_GPU ? TM_KIND_GPU : TM_KIND_INTEGRATED_GPU);
    }
    return add_device(&device, node);
}

static void ask_own(const tm_inventory *inventory, tm_profile_backend *backend) {
    const tm_backend_state *states = inventory->context->backends;
    for (const tm_backend_state *state = states; state < states + TM_BACKEND_COUNT; state++) {
        if (strcmp(state->name, backend->name) != 0) continue;
        backend->available = state->available;
        snprintf(backend->reason, sizeof backend->reason, "%.200s%s",
                 state->asleep ? TM_NOT_SOUGHT : state->detail,
                 waits_to_be_asked(inventory, state) ? "; a CPU, so measured only on request" : "");
    }
}

// A method that calls its vendor's library is named after that or its routine.
static void ask_own_gpu_blas(const tm_inventory *inventory, tm_profile_backend *backend) {
    const tm_strategies *list = &inventory->context->tuner.strategies;
    TM_SET_TEXT(backend->reason, "no GPU with a BLAS library was found");
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++)
        if (inventory->context->backends[i].asleep) TM_SET_TEXT(backend->reason, TM_NOT_SOUGHT);
    for (size_t i = 0; i < list->count && !backend->available; i++) {
        const tm_strategy *strategy = list->items[i];
        backend->available = strategy->device && !strategy->device->is_cpu &&
                             (strstr(strategy->name, "gemm") || strstr(strategy->name, "blas"));
        if (backend->available) TM_SET_TEXT(backend->reason, strategy->device->identity);
    }
}

static tunemul_status add_backend(const tm_inventory *inventory, const char *name, tm_node *node) {
    tm_profile_backend *backends = tm_grow(node->backends, node->backend_count, sizeof *backends);
    if (!backends) return TM_OUT_OF_MEMORY();
    node->backends = backends;
    tm_profile_backend *backend = &backends[node->backend_count++];
    TM_SET_TEXT(backend->name, name);
    TM_SET_TEXT(backend->reason, inventory->ggml ? "this ggml has no such device"
                                                 : "only ggml can use it, and none was given");
    const bool is_gpu_blas = strcmp(name, "gpu_blas") == 0;
    if (is_gpu_blas) ask_own_gpu_blas(inventory, backend);
    else ask_own(inventory, backend);
    // These backends of ggml's are linked with their vendor's BLAS.
    gg_device *device = ggml_device_of(inventory, is_gpu_blas ? "cuda,rocm,musa,sycl" : name);
    if (backend->available || !device) return TUNEMUL_OK;
    backend->available = true;
    snprintf(backend->reason, sizeof backend->reason, "through ggml: %.200s",
             inventory->ggml->backend_dev_description(device));
    return TUNEMUL_OK;
}

tunemul_status tm_take_inventory(const tm_inventory *inventory, tm_node *node) {
    static const char *const names[] = {"blas",  "gpu_blas", "opencl",  "cuda",
                                        "metal", "vulkan",   "kompute", "sycl"};
    const tm_backend_state *states = inventory->context->backends;
    TM_TRY(tm_context_wake(inventory->context, inventory->wanted));
    if (inventory->wanted) TM_TRY(check_wanted(inventory));
    for (size_t i = 0; i < TM_COUNT(names); i++) TM_TRY(add_backend(inventory, names[i], node));

    gg_device *cpu =
        inventory->ggml ? inventory->ggml->ggml.backend_dev_by_type(GG_DEVICE_CPU) : NULL;
    TM_TRY(add_own(inventory, &states[0], node));
    if (cpu) TM_TRY(add_ggml(inventory, cpu, node));
    for (int i = 1; i < TM_BACKEND_COUNT; i++) TM_TRY(add_own(inventory, &states[i], node));
    for (size_t i = 0; i < ggml_count(inventory); i++) {
        gg_device *device = inventory->ggml->backend_dev_get(i);
        if (device != cpu) TM_TRY(add_ggml(inventory, device, node));
    }
    return TUNEMUL_OK;
}
