// The way into a program that links ggml statically. The linker finds ggml's functions for us.
#include "host/attach.h"

#include "tunemul_ggml.h"

// clang-format off
#define OTHER_FUNCTIONS(ROW) \
    ROW(, backend_dev_by_type, ) ROW(, get_type_traits_cpu, ) \
    /* For the trial of a newer ggml. */ \
    ROW(, soft_max, ) ROW(, silu, ) ROW(, add, ) ROW(, mul, ) ROW(, swiglu_split, ) \
    ROW(, get_rows, ) ROW(, set_rows, ) ROW(, mul_mat_id, ) ROW(, rms_norm, ) ROW(, rope_ext, ) \
    ROW(, flash_attn_ext, ) ROW(, set_output, ) ROW(, backend_buffer_set_usage, )

#define NEEDED_FUNCTIONS(ROW) \
    GG_COMMON_FUNCTIONS(ROW) GG_MAINLINE_FUNCTIONS(ROW) GG_GRAPH_FUNCTIONS(ROW) \
    GG_HOST_FUNCTIONS(ROW) GG_LIST_FUNCTIONS(ROW) OTHER_FUNCTIONS(ROW)
// clang-format on

// Only their addresses are taken.
#define DECLARE(result, name, arguments) void ggml_##name(void);
NEEDED_FUNCTIONS(DECLARE)
__attribute__((weak)) void ggml_can_fuse_subgraph_ext(void); // which ggml 0.9.4 lacks

#define SYMBOL(result, name, arguments) {"ggml_" #name, ggml_##name},
static const tm_ggml_symbol symbols[] = {NEEDED_FUNCTIONS(SYMBOL)
                                             SYMBOL(, can_fuse_subgraph_ext, ){0}};

bool tunemul_attach_ggml(void) {
    tm_ggml_linked = symbols;
    return attach_bind(&tm_ggml_linked) && attach_to(host_listed_cpu());
}
