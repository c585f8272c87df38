#include "host.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "preload/program.h"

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

#define FIND(result, name, arguments) TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &host.name));

static tunemul_status find_functions(void) {
    TM_TRY(tm_ggml_bind(host.handle, &host.ggml));
    GG_HOST_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

tunemul_status host_bind(const void *code) {
    host.handle = host_object(code);
    if (!host.handle || !dlsym(host.handle, "ggml_init"))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "this program has ggml built in, and hides it");
    TM_TRY(find_functions());
    host.is_server = tm_program_is_rpc_server();
    const char *path = object_path(code), *slash = strrchr(path, '/');
    snprintf(host.folder, sizeof host.folder, "%.*s", slash ? (int)(slash - path) : 0, path);
    return TUNEMUL_OK;
}

void host_apply_settings(gg_backend *backend, const host_settings *settings) {
    gg_registry *owner = host.ggml.backend_dev_backend_reg(host.backend_get_device(backend));
    void (*set_threads)(gg_backend *, int), (*set_abort)(gg_backend *, bool (*)(void *), void *);
    *(void **)&set_threads =
        host.ggml.backend_reg_get_proc_address(owner, "ggml_backend_set_n_threads");
    *(void **)&set_abort =
        host.ggml.backend_reg_get_proc_address(owner, "ggml_backend_set_abort_callback");
    if (set_threads && settings->threads > 0) set_threads(backend, settings->threads);
    if (set_abort) set_abort(backend, settings->should_abort, settings->abort_user);
}
