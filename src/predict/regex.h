// The regular expressions of llama.cpp's -ot, which are ECMAScript's. Windows has no library for
// any, and POSIX's lacks \d and (?:).
#pragma once

#include "base/status.h"

// Whether it matches anywhere in the first 63 bytes of the text, which is all of a tensor's name.
// The pattern ends at `end`. Fails for one that is malformed, or has a back reference.
tunemul_status tm_regex_search(const char *pattern, const char *end, const char *text, bool *found);
