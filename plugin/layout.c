#include "layout.h"

host_layout layout;

static int first_called;
static bool all_found;

// The stubs take no arguments and return zero, which suits every signature in the C ABIs at hand.
// clang-format off
#define EIGHT(ROW, high) \
    ROW(high, 0) ROW(high, 1) ROW(high, 2) ROW(high, 3) \
    ROW(high, 4) ROW(high, 5) ROW(high, 6) ROW(high, 7)
#define ALL_STUBS(ROW) \
    EIGHT(ROW, 0) EIGHT(ROW, 1) EIGHT(ROW, 2) EIGHT(ROW, 3) EIGHT(ROW, 4) EIGHT(ROW, 5)
// clang-format on
#define DEFINE(high, low)                                                                          \
    static void *stub_##high##low(void) {                                                          \
        if (first_called < 0) first_called = 8 * (high) + (low);                                   \
        return NULL;                                                                               \
    }
#define ADDRESS(high, low) __extension__(void *) stub_##high##low,
ALL_STUBS(DEFINE)
static host_table stubs = {{ALL_STUBS(ADDRESS)}};

static int slot_called(void) {
    all_found &= first_called >= 0;
    return first_called;
}

static int slot_holding(void *const *slots, size_t count, const void *pointer) {
    for (size_t slot = 0; slot < count; slot++)
        if (slots[slot] == pointer) return (int)slot;
    all_found = false;
    return -1;
}

#define CALLED_BY(call) (first_called = -1, (void)(call), slot_called())
#define READ_BY(call) slot_holding(stubs.slots, TABLE_SLOTS, call)

static void discover_tables(void) {
    const tm_ggml *ggml = &host.ggml;
    void *table = &stubs;
    gg_tensor op = {0};
    gg_device_properties properties[4]; // room for a later, larger struct
    size_t bytes;
    layout.registry.name = CALLED_BY(host.backend_reg_name(table));
    layout.registry.device_count = CALLED_BY(host.backend_reg_dev_count(table));
    layout.registry.device = CALLED_BY(host.backend_reg_dev_get(table, 0));
    layout.registry.find_function = CALLED_BY(ggml->backend_reg_get_proc_address(table, ""));

    layout.device.name = CALLED_BY(host.backend_dev_name(table));
    layout.device.description = CALLED_BY(host.backend_dev_description(table));
    layout.device.memory = CALLED_BY(host.backend_dev_memory(table, &bytes, &bytes));
    layout.device.type = CALLED_BY(host.backend_dev_type(table));
    layout.device.properties = CALLED_BY(host.backend_dev_get_props(table, properties));
    layout.device.start = CALLED_BY(ggml->backend_dev_init(table, NULL));
    layout.device.buffer_type = CALLED_BY(host.backend_dev_buffer_type(table));
    layout.device.buffer_from_pointer =
        CALLED_BY(host.backend_dev_buffer_from_host_ptr(table, &bytes, 1, 1));
    layout.device.supports_op = CALLED_BY(host.backend_dev_supports_op(table, &op));
    layout.device.supports_buffer_type = CALLED_BY(host.backend_dev_supports_buft(table, table));
    layout.device.offloads_op = CALLED_BY(host.backend_dev_offload_op(table, &op));
    layout.device.registry = READ_BY(ggml->backend_dev_backend_reg(table));

    layout.buffer_type.name = CALLED_BY(ggml->backend_buft_name(table));
    layout.buffer_type.allocate = CALLED_BY(host.backend_buft_alloc_buffer(table, 1));
    layout.buffer_type.alignment = CALLED_BY(host.backend_buft_get_alignment(table));
    layout.buffer_type.is_host = CALLED_BY(host.backend_buft_is_host(table));
    layout.buffer_type.device = READ_BY(host.backend_buft_get_device(table));

    layout.backend.id = READ_BY(host.backend_guid(table));
    layout.backend.name = CALLED_BY(host.backend_name(table));
    layout.backend.free = CALLED_BY(ggml->backend_free(table));
    layout.backend.compute = CALLED_BY(host.backend_graph_compute_async(table, NULL));
    layout.backend.device = READ_BY(host.backend_get_device(table));

    layout.buffer_type_of_buffer = READ_BY(host.backend_buffer_get_type(table));
}

static tunemul_status discover_marks(void) {
    const tm_ggml *ggml = &host.ggml;
    const size_t bytes = 2 * ggml->tensor_overhead() + ggml->graph_overhead_custom(4, false);
    gg_context *context = ggml->init((gg_context_options){bytes, NULL, true});
    if (!context) return TM_OUT_OF_MEMORY();
    gg_tensor *row = ggml->new_tensor_3d(context, TUNEMUL_F32, 1, 1, 1);
    gg_tensor *node = ggml->mul_mat(context, row, row);
    ggml->build_forward_expand(ggml->new_graph_custom(context, 4, false), node);
    layout.marks_nodes = node->flags & GG_MUST_COMPUTE;
    ggml->free(context);
    return TUNEMUL_OK;
}

tunemul_status layout_discover(void) {
    all_found = true;
    discover_tables();
    layout.interface_version = *(const int *)host.ggml.backend_dev_backend_reg(host.cpu);
    if (all_found) return discover_marks();
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "its backends are no longer tables of functions");
}
