#include "cli/output/save.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/replace.h"

static tunemul_status failure(const char *path, int error) {
    return TM_FAIL(TUNEMUL_IO, "cannot write %s: %s", path, strerror(error));
}

tunemul_status cli_check_saving(const char *path) {
    tm_file_facts old;
    if (tm_file_describe(path, &old)) {
        if (old.is_folder) return failure(path, EISDIR);
        if (!tm_file_is_writable(path)) return failure(path, errno);
        if (!old.is_regular) return TUNEMUL_OK;
    } else if (errno != ENOENT || tm_ends_with(path, "/")) {
        return failure(path, errno);
    }
    char target[TM_PATH_BYTES];
    tm_resolve_path(path, target);
    tm_cut_base_name(target);
    return tm_file_is_writable(target) ? TUNEMUL_OK : failure(path, errno);
}

bool cli_replaces_content(const char *path) {
    tm_file_facts old;
    return tm_file_describe(path, &old) && old.is_regular && old.bytes > 0;
}

static bool write_in_place(const char *path, const char *text) {
    FILE *file = tm_file_open(path, TM_FILE_WRITE);
    if (!file) return false;
    const bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

tunemul_status cli_save(const char *path, const char *text) {
    tm_file_facts old;
    if (tm_file_describe(path, &old) && !old.is_regular) // a pipe or a device
        return write_in_place(path, text) ? TUNEMUL_OK : failure(path, errno);
    char target[TM_PATH_BYTES], draft[TM_PATH_BYTES + 32];
    tm_resolve_path(path, target);
    snprintf(draft, sizeof draft, "%s.%ld.new", target, (long)tm_process_id());
    return tm_replace_file(target, draft, text, strlen(text)) ? TUNEMUL_OK : failure(path, errno);
}
