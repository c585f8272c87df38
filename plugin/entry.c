// The ways in. The preloaded library and Python call the first function. ggml calls the other two,
// in a library that GGML_BACKEND_PATH names or that has the name of one of its CPU libraries.
#include <limits.h>
#include <string.h>

#include "base/libraries.h"
#include "base/paths.h"
#include "base/process.h"
#include "ggml/folder.h"
#include "ggml/loadable.h"
#include "host/attach.h"
#include "host/layout.h"

TM_EXPORT bool ggml_tunemul_attach(const void *caller, gg_registry *cpu);
TM_EXPORT int ggml_backend_score(void);
TM_EXPORT gg_registry *ggml_backend_init(void);

static const char here = 0;

// NULL if the caller has ggml built in and hides it, as Ollama does.
static void *ggml_around(const void *caller) {
    void *library = tm_library_around(caller);
    return library && tm_library_find(library, "ggml_init") ? library : NULL;
}

// `caller` is any address in libggml. Without `cpu`, it takes the one that ggml lists.
bool ggml_tunemul_attach(const void *caller, gg_registry *cpu) {
    void *ggml = ggml_around(caller);
    if (!ggml) attach_decline("this program has ggml built in, and hides it");
    return ggml && attach_bind(ggml) && attach_to(cpu ? cpu : host_listed_cpu());
}

// Under a name such as libggml-cpu-tunemul.so we outbid the host's CPU libraries. It then loads
// none of them, so we load the one that it would have.
static gg_registry *find_cpu(const void *caller) {
    static gg_registry *cpu;
    static void *library;
    void *ggml = ggml_around(caller);
    if (ggml && !attach_bind(ggml)) return NULL;
    if (ggml && host_listed_cpu()) return host_listed_cpu();
    char folder[TM_PATH_BYTES];
    // The program's own come first, since we may be a stray copy in the current folder. Ollama
    // looks in neither place, and what lies beside its program is another host's.
    if (!library && ggml && tm_program_path(folder)) {
        tm_cut_base_name(folder);
        library = tm_ggml_load_cpu(folder, &cpu);
    }
    // A hidden list may have a CPU backend already, unless we were chosen as that.
    if (!library && tm_library_path(&here, folder) &&
        (ggml || tm_matches(TM_LIBRARY_PREFIX "ggml-cpu-*", tm_base_name(folder)))) {
        tm_cut_base_name(folder);
        if (!ggml) tm_ggml_load_base(folder);
        library = tm_ggml_load_cpu(folder, &cpu);
    }
    if (!library)
        attach_decline("there is no " TM_LIBRARY_PREFIX "ggml-cpu beside this file; put it among "
                       "the host's own with tunemul install");
    // That library needs a copy of ggml, which serves where the program's own is hidden.
    return library && (ggml || attach_bind(library)) ? cpu : NULL;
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
    return host_listed_cpu() ? empty_registry(cpu) : cpu;
}
