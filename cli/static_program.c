#include "static_program.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "host/program.h"

static int open_program(const char *command) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    if (strchr(command, '/')) return open(command, flags);
    const char *folders = tm_setting(NULL, "PATH");
    while (folders) {
        char path[TM_PATH_BYTES];
        const int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folders, length ? "/" : "", command);
        if (access(path, X_OK) == 0) return open(path, flags);
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return -1;
}

static bool names_no_loader(int file) {
    ElfW(Ehdr) header;
    if (read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) part;
        if (pread(file, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) !=
                sizeof part ||
            part.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static bool holds_ggml(int file, size_t bytes) {
    void *contents = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    if (contents == MAP_FAILED) return false;
    const bool holds = memmem(contents, bytes, TM_GGML_TEXT, strlen(TM_GGML_TEXT)) != NULL;
    munmap(contents, bytes);
    return holds;
}

bool cli_is_static_ggml_program(const char *command) {
    const int file = open_program(command);
    if (file < 0) return false;
    struct stat about;
    const bool is_static = fstat(file, &about) == 0 && S_ISREG(about.st_mode) &&
                           names_no_loader(file) && holds_ggml(file, (size_t)about.st_size);
    close(file);
    return is_static;
}
