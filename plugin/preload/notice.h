// How `tunemul run` learns that the preloaded library reached llama.cpp.
#pragma once

#include <stdbool.h>
#include <string.h>

// Names a file that the library removes when it finds itself in one of llama.cpp's programs.
#define TM_NOTICE_VARIABLE "TUNEMUL_RUN_NOTICE"
#define TM_NOTICE_PREFIX "tunemul-run-"

static inline bool tm_names_llama(const char *path) {
    const char *slash = strrchr(path, '/');
    return strstr(slash ? slash : path, "llama") != NULL;
}
