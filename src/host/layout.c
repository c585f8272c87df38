#include "host/layout.h"

#include <string.h>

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

#define CALLED_BY(call) (first_called = -1, (void)(call), slot_called())

static void discover_tables(void) {
    const tm_ggml *ggml = &host.api.ggml;
    void *table = &stubs;
    gg_tensor op = {0};
    layout.registry.name = CALLED_BY(host.backend_reg_name(table));
    layout.registry.device_count = CALLED_BY(host.backend_reg_dev_count(table));
    layout.registry.device = CALLED_BY(host.backend_reg_dev_get(table, 0));
    layout.registry.find_function = CALLED_BY(ggml->backend_reg_get_proc_address(table, ""));
    layout.device.start = CALLED_BY(ggml->backend_dev_init(table, NULL));
    layout.device.supports_op = CALLED_BY(host.backend_dev_supports_op(table, &op));
    layout.device.offloads_op = CALLED_BY(host.backend_dev_offload_op(table, &op));
    // Ollama's buffer types have a flag after their functions, which must be clear.
    host_table type = {0};
    memcpy(&type, table, 8 * sizeof(void *));
    layout.buffer_type.allocate = CALLED_BY(host.backend_buft_alloc_buffer((void *)&type, 1));
    layout.backend.free = CALLED_BY(ggml->backend_free(table));
    layout.backend.compute = CALLED_BY(host.backend_graph_compute_async(table, NULL));
}

static tunemul_status discover_marks(void) {
    const tm_ggml *ggml = &host.api.ggml;
    const size_t bytes = 2 * ggml->tensor_overhead() + ggml->graph_overhead_custom(4, false);
    gg_context *context = ggml->init((gg_context_options){bytes, NULL, true});
    if (!context) return TM_OUT_OF_MEMORY();
    gg_tensor *row = ggml->new_tensor_3d(context, TUNEMUL_F32, 1, 1, 1);
    gg_tensor *node = ggml->mul_mat(context, row, row);
    ggml->build_forward_expand(ggml->new_graph_custom(context, 4, false), node);
    host.api.marks_nodes = node->flags & GG_MUST_COMPUTE;
    const bool is_as_declared = node->sources[1] == row && node->strides[3] == sizeof(float);
    ggml->free(context);
    return is_as_declared ? TUNEMUL_OK : TM_FAIL(TUNEMUL_UNSUPPORTED, "its tensors have changed");
}

tunemul_status layout_discover(void) {
    all_found = true;
    discover_tables();
    if (all_found) return discover_marks();
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "its backends are no longer tables of functions");
}
