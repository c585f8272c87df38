// Says at once when a llama.cpp cannot load the plug-in, rather than leave it to run slowly.
#include "notice.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The program itself comes first. Every build of ggml holds this text.
static int holds_ggml(struct dl_phdr_info *program, size_t size, void *found) {
    static const char mark[] = "GGML_ASSERT(";
    (void)size;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &program->dlpi_phdr[i];
        const void *start =
            (const void *)(program->dlpi_addr + part->p_vaddr); // NOLINT: an address
        if (part->p_type == PT_LOAD && (part->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem(start, part->p_filesz, mark, sizeof mark - 1))
            *(bool *)found = true;
    }
    return 1;
}

void tm_remove_notice(void) {
    const char *notice = secure_getenv(TM_NOTICE_VARIABLE);
    if (notice && strstr(notice, "/" TM_NOTICE_PREFIX)) unlink(notice);
}

// NULL if there is none, or if this is only a launcher with a name like llama.cpp's.
static const char *find_obstacle(void) {
    if (dlsym(RTLD_NEXT, "ggml_backend_load")) return NULL;
    if (dlsym(RTLD_NEXT, "ggml_init")) return "its ggml is too old to load any, or is a fork";
    bool built_in = false;
    dl_iterate_phdr(holds_ggml, &built_in);
    return built_in ? "it has ggml built in, and needs to be built with shared libraries" : NULL;
}

__attribute__((constructor)) static void notice_program(void) {
    if (!strstr(program_invocation_short_name, "llama")) return;
    const int error_before = errno;
    tm_remove_notice();
    const char *obstacle = find_obstacle();
    if (obstacle)
        fprintf(stderr, "tunemul: warning: this llama.cpp runs without the plug-in: %s\n",
                obstacle);
    dlerror();
    errno = error_before;
}
