// Says at once when a llama.cpp cannot load the plug-in, rather than leave it to run slowly.
#include "notice.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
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

__attribute__((constructor)) static void notice_program(void) {
    if (!tm_names_llama(program_invocation_short_name)) return;
    const int error_before = errno;
    const char *notice = secure_getenv(TM_NOTICE_VARIABLE);
    if (notice && strstr(notice, "/" TM_NOTICE_PREFIX)) unlink(notice);
    bool built_in = false;
    if (!dlsym(RTLD_NEXT, "ggml_backend_load")) dl_iterate_phdr(holds_ggml, &built_in);
    dlerror();
    if (built_in)
        fprintf(stderr, "tunemul: warning: this llama.cpp runs without the plug-in: it has ggml "
                        "built in, and needs to be built with shared libraries\n");
    errno = error_before;
}
