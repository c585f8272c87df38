#include "device.h"

#include <stdlib.h>

#include "layout.h"
#include "policy.h"
#include "stream.h"

enum { MOST_DEVICES = 8 };

typedef struct backend {
    host_table table;
    stream stream;
} backend;

static host_table registry, empty_registry, device, buffer_type;
static gg_device *devices[MOST_DEVICES]; // ours, then those of the host's that must follow it
static size_t device_count;

static const char *our_name(void *object) {
    (void)object;
    return "tunemul";
}

static bool always(void *object) {
    (void)object;
    return true;
}

// Our buffers are the CPU's under another type, so they have every function that ggml expects.
static gg_buffer *claim(gg_buffer *buffer) {
    if (buffer) ((void **)buffer)[layout.buffer_type_of_buffer] = &buffer_type;
    return buffer;
}

static gg_buffer *allocate_buffer(void *type, size_t bytes) {
    (void)type;
    policy_note_use();
    gg_buffer *buffer = host.backend_buft_alloc_buffer(host.ggml.backend_cpu_buffer_type(), bytes);
    if (buffer) prefer_huge_pages(host.backend_buffer_get_base(buffer), bytes);
    return claim(buffer);
}

static gg_buffer *wrap_memory(void *self, void *memory, size_t bytes, size_t largest_tensor) {
    (void)self, (void)largest_tensor;
    return claim(host.ggml.backend_cpu_buffer_from_ptr(memory, bytes));
}

static size_t buffer_alignment(void *type) {
    (void)type;
    return host.backend_buft_get_alignment(host.ggml.backend_cpu_buffer_type());
}

static int compute(backend *self, gg_graph *graph) { return stream_compute(&self->stream, graph); }

static void free_backend(backend *self) {
    stream_close(&self->stream);
    free(self);
}

static void set_threads(backend *self, int threads) {
    if (threads != self->stream.settings.threads) self->stream.tuner = NULL;
    self->stream.settings.threads = threads;
}

static void set_abort_callback(backend *self, bool (*should_abort)(void *), void *user) {
    self->stream.settings.should_abort = should_abort;
    self->stream.settings.abort_user = user;
}

static backend *start_backend(void *self, const char *parameters) {
    static uint8_t id[16] = {0x5d, 0x1e, 0x8c, 0x47, 0xb2, 0x90, 0x4f, 0x63,
                             0xa8, 0x0b, 0x74, 0xe9, 0x36, 0xc1, 0x2a, 0xd5};
    (void)parameters;
    backend *started = calloc(1, sizeof *started);
    if (!started) return NULL;
    SET_SLOT(&started->table, backend.id, id);
    SET_SLOT(&started->table, backend.name, our_name);
    SET_SLOT(&started->table, backend.free, free_backend);
    SET_SLOT(&started->table, backend.compute, compute);
    SET_SLOT(&started->table, backend.device, self);
    policy_note_start();
    return started;
}

static const char *device_description(void *self) {
    (void)self;
    return "tunemul kernels";
}

// As an accelerator it has none of its own, as others say too.
static void device_memory(void *self, size_t *free_bytes, size_t *total_bytes) {
    (void)self;
    *free_bytes = *total_bytes = 0;
    if (host.is_server) host.backend_dev_memory(host.cpu, free_bytes, total_bytes);
}

// Unless told which, a server offers every device that is no CPU or, lacking those, the first CPU.
static int device_type(void *self) {
    (void)self;
    return host.is_server ? GG_DEVICE_CPU : GG_DEVICE_ACCEL;
}

// llama.cpp pipelines over several GPUs only if every device claims to be asynchronous and to have
// events. Work that is done on return meets the first, and the scheduler waits where it gets no
// event.
static void device_properties(void *self, gg_device_properties *properties) {
    *properties = (gg_device_properties){.name = our_name(self),
                                         .description = device_description(self),
                                         .type = device_type(self),
                                         .asynchronous = true,
                                         .buffers_from_pointers = true,
                                         .events = true,
                                         .mapped_files = true};
    device_memory(self, &properties->free_bytes, &properties->total_bytes);
}

static void *device_buffer_type(void *self) {
    (void)self;
    return &buffer_type;
}

static bool supports_op(void *self, const gg_tensor *node) {
    (void)self;
    return host.is_server ? host.backend_dev_supports_op(host.cpu, node) : policy_takes(node);
}

static bool supports_buffer_type(void *self, gg_buffer_type *type) {
    (void)self;
    return host.backend_buft_is_host(type);
}

static size_t count_devices(const host_table *self) { return self == &registry ? device_count : 0; }

static gg_device *get_device(void *self, size_t index) {
    (void)self;
    return index < device_count ? devices[index] : NULL;
}

static void *find_function(void *self, const char *name) {
    (void)self;
    if (strcmp(name, "ggml_backend_set_n_threads") == 0) return __extension__(void *) set_threads;
    if (strcmp(name, "ggml_backend_set_abort_callback") == 0)
        return __extension__(void *) set_abort_callback;
    return NULL;
}

gg_device *device_build(void) {
    memcpy(&registry, &layout.interface_version, sizeof layout.interface_version);
    SET_SLOT(&registry, registry.name, our_name);
    SET_SLOT(&registry, registry.device_count, count_devices);
    SET_SLOT(&registry, registry.device, get_device);
    SET_SLOT(&registry, registry.find_function, find_function);
    empty_registry = registry;

    SET_SLOT(&device, device.name, our_name);
    SET_SLOT(&device, device.description, device_description);
    SET_SLOT(&device, device.memory, device_memory);
    SET_SLOT(&device, device.type, device_type);
    SET_SLOT(&device, device.properties, device_properties);
    SET_SLOT(&device, device.start, start_backend);
    SET_SLOT(&device, device.buffer_type, device_buffer_type);
    SET_SLOT(&device, device.buffer_from_pointer, wrap_memory);
    SET_SLOT(&device, device.supports_op, supports_op);
    SET_SLOT(&device, device.supports_buffer_type, supports_buffer_type);
    SET_SLOT(&device, device.offloads_op, always);
    SET_SLOT(&device, device.registry, &registry);

    SET_SLOT(&buffer_type, buffer_type.name, our_name);
    SET_SLOT(&buffer_type, buffer_type.allocate, allocate_buffer);
    SET_SLOT(&buffer_type, buffer_type.alignment, buffer_alignment);
    SET_SLOT(&buffer_type, buffer_type.is_host, always);
    SET_SLOT(&buffer_type, buffer_type.device, &device);
    return (gg_device *)&device;
}

// Takes one of the host's backends off its list, and returns its device if that worked.
static gg_device *unlist(const char *name) {
    const size_t count = host.backend_dev_count();
    for (size_t i = 0; i < count; i++) {
        gg_device *other = host.backend_dev_get(i);
        gg_registry *owner = host.ggml.backend_dev_backend_reg(other);
        // The handle, never closed, keeps its code loaded.
        if (!owner || strcmp(host.backend_reg_name(owner), name) != 0 || !host_object(owner))
            continue;
        host.backend_unload(owner);
        return host.backend_dev_count() < count ? other : NULL;
    }
    return NULL;
}

// The scheduler asks devices in the order they were registered, so the host's BLAS would get every
// large batch. Listed after ours, it keeps the types that we decline. A server would offer it in
// place of any CPU, though it cannot run a model, so there it stays off the list.
gg_registry *device_registry(void) {
    if (device_count > 0) return (gg_registry *)&empty_registry;
    devices[device_count++] = (gg_device *)&device;
    for (gg_device *blas; device_count < MOST_DEVICES && (blas = unlist("BLAS"));)
        if (!host.is_server) devices[device_count++] = blas;
    gg_device *cpu = host.is_server ? unlist("CPU") : NULL;
    if (cpu) devices[device_count++] = cpu;
    return (gg_registry *)&registry;
}
