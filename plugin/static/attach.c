// The way into a program that links ggml statically. The linker finds ggml's functions for us.
#include "host/attach.h"

#include "host/trial_graph.h"
#include "tunemul_ggml.h"

// clang-format off
#define NEEDED_FUNCTIONS(ROW) \
    GG_COMMON_FUNCTIONS(ROW) GG_MAINLINE_FUNCTIONS(ROW) GG_GRAPH_FUNCTIONS(ROW) \
    GG_HOST_FUNCTIONS(ROW) GG_LIST_FUNCTIONS(ROW) \
    ROW(, backend_dev_by_type, ) ROW(, get_type_traits_cpu, )
// clang-format on

// Only their addresses are taken.
#define DECLARE(result, name, arguments) void ggml_##name(void);
#define DECLARE_FOR_TRIAL(type, name) DECLARE(, name, )
NEEDED_FUNCTIONS(DECLARE)
TRIAL_FUNCTIONS(DECLARE_FOR_TRIAL)
__attribute__((weak)) void ggml_can_fuse_subgraph_ext(void); // which ggml 0.9.4 lacks

#define SYMBOL(result, name, arguments) {"ggml_" #name, ggml_##name},
#define SYMBOL_FOR_TRIAL(type, name) SYMBOL(, name, )
static const tm_ggml_symbol symbols[] = {NEEDED_FUNCTIONS(SYMBOL) TRIAL_FUNCTIONS(SYMBOL_FOR_TRIAL)
                                             SYMBOL(, can_fuse_subgraph_ext, ){0}};

bool tunemul_attach_ggml(void) {
    tm_ggml_linked = symbols;
    return attach_bind(&tm_ggml_linked) && attach_to(host_listed_cpu());
}
