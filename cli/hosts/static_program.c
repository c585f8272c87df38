#include "cli/hosts/static_program.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/search.h"
#include "host/program.h"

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

bool cli_is_static_ggml_program(const char *command) {
    char path[TM_PATH_BYTES];
    const int file = tm_find_program(command, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return false;
    const bool is_static = names_no_loader(file);
    close(file);
    return is_static && tm_file_holds(path, TM_GGML_TEXT);
}
