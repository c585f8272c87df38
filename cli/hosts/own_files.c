#include "cli/hosts/own_files.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "base/paths.h"
#include "base/process.h"

// As in a build, where they were installed, or beside the command as on Windows.
tunemul_status cli_find_own_library(const char *name, char path[TM_PATH_BYTES]) {
    static const char *const places[] = {"../lib", INSTALLED_LIBRARIES, "."};
    char self[TM_PATH_BYTES], tried[2 * TM_PATH_BYTES];
    if (!tm_program_path(self))
        return TM_FAIL(TUNEMUL_IO, "cannot find this program's file: %s", strerror(errno));
    tm_cut_base_name(self);
    for (size_t i = 0; i < TM_COUNT(places); i++) {
        snprintf(tried, sizeof tried, "%s/%s/%s", self, places[i], name);
        if (tm_real_path(tried, path)) return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_IO, "%s is missing from %s/" INSTALLED_LIBRARIES, name, self);
}
