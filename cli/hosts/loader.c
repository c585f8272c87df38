#include "cli/hosts/loader.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/openmp.h"
#include "base/paths.h"
#include "base/process.h"
#include "cli/hosts/own_files.h"
#include "cli/hosts/static_program.h"
#include "cli/output/message.h"
#include "host/program.h"

static const char loader[] = "libtunemul-preload.so";

static tunemul_status add_to_list(const char *variable, const char *item) {
    const char *before = tm_setting(NULL, variable);
    char *list;
    if (asprintf(&list, "%s%s%s", before ? before : "", before ? ":" : "", item) < 0)
        return TM_OUT_OF_MEMORY();
    const bool set = tm_set_variable(variable, list);
    free(list);
    return set ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

tunemul_status cli_preload(void) {
    char folder[TM_PATH_BYTES], path[TM_PATH_BYTES];
    TM_TRY(cli_find_own_library(loader, path));
    memcpy(folder, path, sizeof folder);
    tm_cut_base_name(folder);
    if (strpbrk(folder, ":;$"))
        return TM_FAIL(TUNEMUL_IO, "libraries cannot be preloaded from a path with : ; or $: %s",
                       folder);
    // A program built with AddressSanitizer otherwise refuses to start after any preloaded library.
    TM_TRY(add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0"));
    if (strchr(folder, ' ')) { // which would end an item of LD_PRELOAD
        TM_TRY(add_to_list("LD_LIBRARY_PATH", folder));
        return add_to_list("LD_PRELOAD", loader);
    }
    return add_to_list("LD_PRELOAD", path);
}

static void allow(void *processors, int processor) {
    CPU_SET((size_t)processor, (cpu_set_t *)processors);
}

// Under OMP_PROC_BIND our own runtime has pinned this thread, and the command would inherit that.
static void unpin(void) {
    cpu_set_t processors;
    CPU_ZERO(&processors);
    tm_openmp_processors(allow, &processors);
    if (CPU_COUNT(&processors) > 0) sched_setaffinity(0, sizeof processors, &processors);
}

// Being replaced rather than staying as a parent leaves signals, job control and the exit status
// exactly as they would be.
void cli_become(char **command) {
    if (tm_logger_make(NULL, NULL).level > 0 && cli_is_static_ggml_program(command[0]))
        cli_say("inactive: %s", TM_GGML_IS_BUILT_IN);
    unpin();
    execvp(command[0], command);
}
