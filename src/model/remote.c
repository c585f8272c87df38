#include "model/remote.h"

#include <string.h>

#include "base/text.h"

static const tm_remote *supplied;

void tm_remote_set(const tm_remote *remote) { supplied = remote; }

tunemul_status tm_remote_get(const tm_remote **remote) {
    *remote = supplied;
    if (supplied) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "only a tunemul command that was built with libcurl reads remote models");
}

bool tm_is_remote(const char *name) {
    static const char *const schemes[] = {"https://", "http://", "hf:"};
    for (size_t i = 0; i < TM_COUNT(schemes); i++)
        if (tm_strncasecmp(name, schemes[i], strlen(schemes[i])) == 0) return true;
    return false;
}
