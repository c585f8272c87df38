#include "host/host.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"
#include "host/program.h"

host_library host;

static atomic_bool is_holding;
static char held_line[1024];

static void write_line(const char *line) {
    fprintf(stderr, "tunemul: %s\n", line);
    fflush(stderr); // Windows buffers it for a pipe
}

__attribute__((destructor)) void host_write_held_line(void) {
    if (is_holding && !tm_errors_are_discarded() && atomic_exchange(&is_holding, false))
        write_line(held_line);
}

void host_write_log(void *user, tunemul_log_level level, const char *message) {
    (void)user, (void)level;
    static atomic_flag has_held = ATOMIC_FLAG_INIT;
    char line[sizeof held_line];
    snprintf(line, sizeof line, "%s", message);
    tm_keep_printable(line);
    host_write_held_line();
    if (!tm_matches("*active: *", line) || !tm_errors_are_discarded() ||
        atomic_flag_test_and_set(&has_held)) {
        write_line(line);
        return;
    }
    memcpy(held_line, line, sizeof line);
    is_holding = true;
}

#define FIND(result, name, arguments) TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &host.name));
#define FIND_FOR_GRAPHS(result, name, arguments)                                                   \
    TM_TRY(tm_ggml_find(host.handle, "ggml_" #name, &host.api.name));

#define LOOK_UP(result, name, arguments)                                                           \
    *(void **)&host.name = tm_ggml_look_up(host.handle, "ggml_" #name);

static tunemul_status find_functions(void) {
    GG_LIST_FUNCTIONS(LOOK_UP)
    GG_GRAPH_FUNCTIONS(FIND_FOR_GRAPHS)
    GG_HOST_FUNCTIONS(FIND)
    return TUNEMUL_OK;
}

tunemul_status host_bind(void *library) {
    host.handle = library;
    TM_TRY(tm_ggml_bind(host.handle, &host.api.ggml));
    TM_TRY(find_functions());
    *(void **)&host.api.can_fuse_subgraph_ext =
        tm_ggml_look_up(host.handle, "ggml_can_fuse_subgraph_ext");
    host.is_server = tm_program_is_rpc_server();
    if (tm_library_path(__extension__(void *) host.api.ggml.init, host.folder))
        tm_cut_base_name(host.folder);
    return TUNEMUL_OK;
}

gg_registry *host_listed_cpu(void) {
    const tm_ggml *ggml = &host.api.ggml;
    gg_device *cpu = ggml->backend_dev_by_type ? ggml->backend_dev_by_type(GG_DEVICE_CPU) : NULL;
    return cpu ? ggml->backend_dev_backend_reg(cpu) : NULL;
}

tunemul_status host_bind_cpu(gg_registry *registry) {
    void *code = host.api.ggml.backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    // The handle is never closed: we are about to hold pointers into this library.
    void *library = host.handle == &tm_ggml_linked ? host.handle : tm_library_around(code);
    if (!code || !library || host.backend_reg_dev_count(registry) != 1)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "its CPU backend is not of a kind that we know");
    host.cpu_registry = registry;
    host.cpu = host.backend_reg_dev_get(registry, 0);
    host.api.build = tm_ggml_describe_cpu(&host.api.ggml, registry);
    *(void **)&host.api.get_type_traits_cpu = tm_ggml_look_up(library, "ggml_get_type_traits_cpu");
    return TUNEMUL_OK;
}
