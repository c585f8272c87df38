#include "host.h"

#include <stdio.h>
#include <string.h>

#include "base/libraries.h"
#include "base/paths.h"
#include "base/text.h"
#include "program.h"

host_library host;

void host_write_log(void *user, tunemul_log_level level, const char *message) {
    (void)user, (void)level;
    char line[1024];
    snprintf(line, sizeof line, "%s", message);
    tm_keep_printable(line);
    fprintf(stderr, "tunemul: %s\n", line);
}

#define FIND(result, name, arguments) TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &host.name));
#define FIND_FOR_GRAPHS(result, name, arguments)                                                   \
    TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &host.api.name));

static tunemul_status find_functions(void) {
    GG_GRAPH_FUNCTIONS(FIND_FOR_GRAPHS)
    GG_HOST_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

tunemul_status host_bind(const void *code) {
    host.handle = tm_library_around(code);
    if (!host.handle || !tm_library_find(host.handle, "ggml_init"))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "this program has ggml built in, and hides it");
    TM_TRY(tm_ggml_bind(host.handle, &host.api.ggml));
    TM_TRY(find_functions());
    *(void **)&host.api.can_fuse_subgraph_ext =
        tm_library_find(host.handle, "ggml_can_fuse_subgraph_ext");
    host.is_server = tm_program_is_rpc_server();
    if (tm_library_path(code, host.folder)) tm_cut_base_name(host.folder);
    return TUNEMUL_OK;
}

tunemul_status host_bind_cpu(gg_registry *registry) {
    void *code = host.api.ggml.backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    // The handle is never closed: we are about to hold pointers into this library.
    void *library = code ? tm_library_around(code) : NULL;
    if (!library || host.backend_reg_dev_count(registry) != 1)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "its CPU backend is not of a kind that we know");
    host.cpu_registry = registry;
    host.cpu = host.backend_reg_dev_get(registry, 0);
    host.api.build = tm_ggml_describe_cpu(&host.api.ggml, registry);
    *(void **)&host.api.get_type_traits_cpu = tm_library_find(library, "ggml_get_type_traits_cpu");
    return TUNEMUL_OK;
}
