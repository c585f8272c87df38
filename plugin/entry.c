// The three ways in. The preloaded library calls the first function. ggml calls the other two, in a
// library that GGML_BACKEND_PATH names or that has the name of one of its CPU libraries.
#include <limits.h>
#include <string.h>

#include "cpu_library.h"
#include "host/attach.h"
#include "host/layout.h"

TUNEMUL_API void ggml_tunemul_attach(const void *caller, gg_registry *cpu);
TUNEMUL_API int ggml_backend_score(void);
TUNEMUL_API gg_registry *ggml_backend_init(void);

void ggml_tunemul_attach(const void *caller, gg_registry *cpu) {
    if (attach_bind(caller)) attach_to(cpu);
}

// The host's, or else the one that we have loaded for it.
static gg_registry *find_cpu(const void *caller) {
    static gg_registry *loaded;
    if (!attach_bind(caller)) return NULL;
    gg_device *listed = host.api.ggml.backend_dev_by_type(GG_DEVICE_CPU);
    if (listed) return host.api.ggml.backend_dev_backend_reg(listed);
    if (!loaded) loaded = cpu_library_load();
    if (!loaded)
        attach_decline("there is no libggml-cpu beside this file; put it in the folder of the "
                       "host's own, or use tunemul run");
    return loaded;
}

// A score of 0 leaves the host to load its own, so it can never be left without a CPU backend.
int ggml_backend_score(void) { return find_cpu(__builtin_return_address(0)) ? INT_MAX : 0; }

static const char *name_of(const void *registry) {
    (void)registry;
    return "tunemul";
}

static size_t count_devices(const void *registry) {
    (void)registry;
    return 0;
}

// For a host that has its CPU backend already, and that would log an error for NULL.
static gg_registry *empty_registry(const gg_registry *cpu) {
    static host_table empty;
    if (layout_discover() != TUNEMUL_OK) return NULL;
    memcpy(&empty, cpu, sizeof(int)); // the version of the interface
    SLOT(&empty, registry.name) = ADDRESS_OF(name_of);
    SLOT(&empty, registry.device_count) = ADDRESS_OF(count_devices);
    return (gg_registry *)&empty;
}

gg_registry *ggml_backend_init(void) {
    gg_registry *cpu = find_cpu(__builtin_return_address(0));
    if (!cpu) return NULL;
    attach_to(cpu);
    return host.api.ggml.backend_dev_by_type(GG_DEVICE_CPU) ? empty_registry(cpu) : cpu;
}
