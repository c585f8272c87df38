// Says at once when a llama.cpp cannot load the plug-in, rather than leave it to run slowly.
#include "notice.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "program.h"

void tm_remove_notice(void) {
    const char *notice = secure_getenv(TM_NOTICE_VARIABLE);
    if (notice && strstr(notice, "/" TM_NOTICE_PREFIX)) unlink(notice);
}

// NULL if there is none, or if this is only a launcher with a name like llama.cpp's.
static const char *find_obstacle(void) {
    if (dlsym(RTLD_NEXT, "ggml_backend_load")) return NULL;
    if (dlsym(RTLD_NEXT, "ggml_init")) return "its ggml is too old to load any, or is a fork";
    const bool built_in = tm_program_holds("GGML_ASSERT("); // as every build of ggml does
    return built_in ? "it has ggml built in, and needs to be built with shared libraries" : NULL;
}

__attribute__((constructor)) static void notice_program(void) {
    const char *name = program_invocation_short_name;
    if (!strstr(name, "llama") && !strstr(name, "rpc-server")) return;
    const int error_before = errno;
    tm_remove_notice();
    const char *obstacle = find_obstacle();
    if (obstacle)
        fprintf(stderr, "tunemul: warning: this llama.cpp runs without the plug-in: %s\n",
                obstacle);
    dlerror();
    errno = error_before;
}
