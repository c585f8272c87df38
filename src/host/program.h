// What kind of program this is, by the text in its file, so that its name does not matter.
#pragma once

#include <stdbool.h>
#include <string.h>

// Every build of ggml has this text.
#define TM_GGML_TEXT "GGML_ASSERT("
#define TM_GGML_IS_BUILT_IN                                                                        \
    "this program has ggml built in, where tunemul cannot reach it; use one of llama.cpp's "       \
    "release archives, build it with -DBUILD_SHARED_LIBS=ON, or have it call tunemul_attach_ggml"
#define TM_RPC_SERVER_TEXT "ggml_backend_rpc_start_server"

#if defined(_WIN32)
#include "base/process.h"
#include "base/search.h"

static inline bool tm_program_is_rpc_server(void) {
    char path[TM_PATH_BYTES];
    return tm_program_path(path) && tm_file_holds(path, TM_RPC_SERVER_TEXT) &&
           !tm_file_holds(path, "llama_backend_init");
}
#else
#include <dlfcn.h>
#include <link.h>

// The program itself comes first. Returns 1 if it holds the text, and otherwise -1.
static inline int tm_search_program(struct dl_phdr_info *program, size_t size, void *text) {
    (void)size;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &program->dlpi_phdr[i];
        const void *start =
            (const void *)(program->dlpi_addr + part->p_vaddr); // NOLINT: an address
        if (part->p_type == PT_LOAD && (part->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem(start, part->p_filesz, text, strlen(text)))
            return 1;
    }
    return -1;
}

static inline bool tm_program_holds(const char *text) {
    return dl_iterate_phdr(tm_search_program, (void *)text) > 0;
}

// One that has libllama as well may load a model of its own.
static inline bool tm_program_is_rpc_server(void) {
    return !dlsym(RTLD_DEFAULT, "llama_backend_init") && tm_program_holds(TM_RPC_SERVER_TEXT);
}
#endif
