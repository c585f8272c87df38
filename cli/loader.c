#include "loader.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

static const char loader[] = "libtunemul-preload.so";

// Beside the command in a build, or where they were installed.
static tunemul_status find_libraries(char folder[TM_PATH_BYTES]) {
    static const char *const places[] = {"../lib", INSTALLED_LIBRARIES};
    char self[TM_PATH_BYTES], path[2 * TM_PATH_BYTES];
    if (!tm_program_path(self))
        return TM_FAIL(TUNEMUL_IO, "cannot find this program's file: %s", strerror(errno));
    *strrchr(self, '/') = '\0';
    for (size_t i = 0; i < TM_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s/%s", self, places[i], loader);
        if (!tm_real_path(path, folder)) continue;
        *strrchr(folder, '/') = '\0';
        return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_IO, "%s is missing", path);
}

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
    char folder[TM_PATH_BYTES], path[TM_PATH_BYTES + sizeof loader];
    TM_TRY(find_libraries(folder));
    if (strpbrk(folder, ":;$"))
        return TM_FAIL(TUNEMUL_IO, "libraries cannot be preloaded from a path with : ; or $: %s",
                       folder);
    // A program built with AddressSanitizer otherwise refuses to start after any preloaded library.
    TM_TRY(add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0"));
    if (strchr(folder, ' ')) { // which would end an item of LD_PRELOAD
        TM_TRY(add_to_list("LD_LIBRARY_PATH", folder));
        return add_to_list("LD_PRELOAD", loader);
    }
    snprintf(path, sizeof path, "%s/%s", folder, loader);
    return add_to_list("LD_PRELOAD", path);
}
