#include "host.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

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

static const char *object_path(const void *code) {
    Dl_info about;
    struct link_map *object;
    return dladdr1(code, &about, (void **)&object, RTLD_DL_LINKMAP) ? object->l_name : NULL;
}

void *host_object(const void *code) {
    const char *path = object_path(code);
    return path ? dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void host_folder_of(const void *code, char *folder, size_t size) {
    const char *path = object_path(code), *slash = path ? strrchr(path, '/') : NULL;
    snprintf(folder, size, "%.*s", slash ? (int)(slash - path) : 0, slash ? path : "");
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
    host.handle = host_object(code);
    if (!host.handle || !dlsym(host.handle, "ggml_init"))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "this program has ggml built in, and hides it");
    TM_TRY(tm_ggml_bind(host.handle, &host.api.ggml));
    TM_TRY(find_functions());
    *(void **)&host.api.can_fuse_subgraph_ext = dlsym(host.handle, "ggml_can_fuse_subgraph_ext");
    host.is_server = tm_program_is_rpc_server();
    host_folder_of(code, host.folder, sizeof host.folder);
    return TUNEMUL_OK;
}

tunemul_status host_bind_cpu(gg_registry *registry) {
    void *code = host.api.ggml.backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    // The handle is never closed: we are about to hold pointers into this library.
    void *library = code ? host_object(code) : NULL;
    if (!library || host.backend_reg_dev_count(registry) != 1)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "its CPU backend is not of a kind that we know");
    host.cpu_registry = registry;
    host.cpu = host.backend_reg_dev_get(registry, 0);
    host.api.build = tm_ggml_describe_cpu(&host.api.ggml, registry);
    *(void **)&host.api.get_type_traits_cpu = dlsym(library, "ggml_get_type_traits_cpu");
    return TUNEMUL_OK;
}
