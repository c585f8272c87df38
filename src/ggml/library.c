#include "ggml/library.h"

#include <string.h>

#include "base/libraries.h"

const tm_ggml_symbol *tm_ggml_linked;

void *tm_ggml_look_up(void *library, const char *name) {
    if (library != &tm_ggml_linked) return tm_library_find(library, name);
    const tm_ggml_symbol *symbol = tm_ggml_linked;
    while (symbol->name && strcmp(symbol->name, name) != 0) symbol++;
    return __extension__(void *) symbol->function;
}

tunemul_status tm_ggml_find(void *library, const char *name, void *function) {
    *(void **)function = tm_ggml_look_up(library, name);
    if (*(void **)function) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "this ggml has no function %s", name);
}

#define FIND(result, name, arguments) TM_TRY(tm_ggml_find(library, "ggml_" #name, &ggml->name));

static const char *no_version(void) { return "(unnumbered)"; }

tunemul_status tm_ggml_bind(void *library, tm_ggml *ggml) {
    *ggml = (tm_ggml){.library = library};
    GG_MAINLINE_FUNCTIONS(FIND)
    GG_COMMON_FUNCTIONS(FIND)
    if (!ggml->version()) ggml->version = no_version; // as in Ollama
    *(void **)&ggml->backend_dev_by_type = tm_ggml_look_up(library, "ggml_backend_dev_by_type");
    return TUNEMUL_OK;
}

tunemul_status tm_ggml_bind_fork(void *library, tm_ggml *ggml) {
    *ggml = (tm_ggml){.library = library, .is_fork = true};
    GG_FORK_FUNCTIONS(FIND)
    GG_COMMON_FUNCTIONS(FIND)
    return tm_ggml_find(library, "iqk_repack_tensor", &ggml->fork_repack);
}

void *tm_ggml_cpu_function(const tm_ggml *ggml, const char *name) {
    gg_device *cpu = ggml->backend_dev_by_type(GG_DEVICE_CPU);
    return cpu ? ggml->backend_reg_get_proc_address(ggml->backend_dev_backend_reg(cpu), name)
               : NULL;
}
