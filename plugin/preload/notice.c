// Says at once when a program cannot load the plug-in, rather than leave it to run slowly.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/program.h"
#include "say.h"

void tm_say_inactive(const char *cause) {
    const char *level = getenv("TUNEMUL_LOG");
    if (!level || (strcasecmp(level, "off") != 0 && strcmp(level, "0") != 0))
        fprintf(stderr, "tunemul: inactive: %s\n", cause);
}

// NULL if there is none, or if this is only a launcher with such a name.
static const char *find_obstacle(void) {
    if (dlsym(RTLD_NEXT, "ggml_backend_load")) return NULL;
    if (dlsym(RTLD_NEXT, "ggml_init"))
        return "this ggml is too old, or is a fork such as ik_llama.cpp; use a current llama.cpp";
    if (!tm_program_holds(TM_GGML_TEXT)) return NULL;
    return strstr(program_invocation_short_name, "ollama")
               ? "tunemul run does nothing for Ollama; use tunemul install, once"
               : TM_GGML_IS_BUILT_IN;
}

__attribute__((constructor)) static void notice_program(void) {
    const char *name = program_invocation_short_name;
    if (!strstr(name, "llama") && !strstr(name, "whisper") && !strstr(name, "rpc-server")) return;
    const int error_before = errno;
    const char *obstacle = find_obstacle();
    if (obstacle) tm_say_inactive(obstacle);
    dlerror();
    errno = error_before;
}
