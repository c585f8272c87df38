#include "host/stand_in.h"

#include <stdlib.h>

#include "base/threads.h"
#include "host/layout.h"
#include "host/other_devices.h"
#include "host/policy.h"
#include "host/stream.h"
#include "machine/system.h"

// Ollama's ggml has a third argument, which any other host ignores.
typedef int compute_function(gg_backend *backend, gg_graph *graph, int batch);

typedef struct instance {
    struct instance *next;
    gg_backend *backend;
    compute_function *compute;
    void (*free)(gg_backend *);
    bool is_reference; // ggml's tests check another backend against this one
    stream stream;
} instance;

static const char marker[] = "tunemul_stands_in";

static struct {
    gg_backend *(*start)(gg_device *, const char *);
    bool (*supports_op)(gg_device *, const gg_tensor *);
    void *(*find_function)(gg_registry *, const char *);
    gg_buffer *(*allocate)(gg_buffer_type *, size_t);
    void (*set_threads)(gg_backend *, int);
    void (*set_reference)(gg_backend *, bool);
} stock;

static bool adjusts_others;
static tm_lock lock = TM_UNLOCKED;
static instance *instances;

static instance *find(gg_backend *backend, bool unlists) {
    tm_lock_take(&lock);
    instance **link = &instances;
    while (*link && (*link)->backend != backend) link = &(*link)->next;
    instance *found = *link;
    if (found && unlists) *link = found->next;
    tm_lock_release(&lock);
    return found;
}

stream *stand_in_stream(gg_backend *backend) {
    instance *own = find(backend, false);
    return own ? &own->stream : NULL;
}

static int compute(gg_backend *backend, gg_graph *graph, int batch) {
    instance *own = find(backend, false);
    if (own->is_reference) return own->compute(backend, graph, batch);
    return stream_end(&own->stream,
                      own->compute(backend, stream_begin(&own->stream, graph), batch));
}

static void free_backend(gg_backend *backend) {
    instance *own = find(backend, true);
    stream_close(&own->stream);
    own->free(backend);
    free(own);
}

static gg_backend *start(gg_device *device, const char *parameters) {
    gg_backend *backend = stock.start(device, parameters);
    instance *own = backend ? calloc(1, sizeof *own) : NULL;
    if (!own) return backend;
    own->backend = backend;
    REPLACE(backend, backend.compute, own->compute, compute);
    REPLACE(backend, backend.free, own->free, free_backend);
    tm_lock_take(&lock);
    own->next = instances;
    instances = own;
    tm_lock_release(&lock);
    if (adjusts_others) other_devices_adjust();
    return backend;
}

// Weights that the host has repacked are in a layout that only it can read, so they are refused a
// place in such a buffer. They then stay in the mapped file.
static bool supports_op(gg_device *device, const gg_tensor *node) {
    if (!stock.supports_op(device, node)) return false;
    if (!policy_is_load_question(node)) return true;
    const gg_tensor *weights = node->sources[0];
    return host.api.backend_buft_is_host(host.api.backend_buffer_get_type(weights->buffer)) ||
           !policy_wants_weights(node) || !other_devices_keep_from_gpus(weights);
}

static gg_buffer *allocate(gg_buffer_type *type, size_t bytes) {
    gg_buffer *buffer = stock.allocate(type, bytes);
    if (buffer) tm_system_prefer_huge_pages(host.backend_buffer_get_base(buffer), bytes);
    return buffer;
}

static void set_threads(gg_backend *backend, int threads) {
    stock.set_threads(backend, threads);
    instance *own = find(backend, false);
    if (own) own->stream.threads = threads;
}

static void set_reference(gg_backend *backend, bool is_reference) {
    stock.set_reference(backend, is_reference);
    instance *own = find(backend, false);
    if (own) own->is_reference = is_reference;
}

static void *find_function(gg_registry *registry, const char *name) {
    if (strcmp(name, marker) == 0) return (void *)marker;
    void *function = stock.find_function(registry, name);
    if (function == ADDRESS_OF(stock.set_threads)) return ADDRESS_OF(set_threads);
    if (function && function == ADDRESS_OF(stock.set_reference)) return ADDRESS_OF(set_reference);
    return function;
}

bool stand_in_is_installed(gg_registry *cpu) {
    return host.api.ggml.backend_reg_get_proc_address(cpu, marker) != NULL;
}

void stand_in_install(bool adjusts_other_devices) {
    const tm_ggml *ggml = &host.api.ggml;
    adjusts_others = adjusts_other_devices;
    *(void **)&stock.set_threads =
        ggml->backend_reg_get_proc_address(host.cpu_registry, "ggml_backend_set_n_threads");
    *(void **)&stock.set_reference =
        ggml->backend_reg_get_proc_address(host.cpu_registry, "ggml_backend_cpu_set_use_ref");
    REPLACE(host.cpu_registry, registry.find_function, stock.find_function, find_function);
    REPLACE(host.cpu, device.start, stock.start, start);
    REPLACE(host.cpu, device.supports_op, stock.supports_op, supports_op);
    gg_buffer_type *type = ggml->backend_cpu_buffer_type();
    REPLACE(type, buffer_type.allocate, stock.allocate, allocate);
}
