#include "base/search.h"

#include <string.h>

#include "base/files.h"

bool tm_file_holds(const char *path, const char *text) {
    tm_mapping file;
    if (!tm_file_map(path, &file)) return false;
    const size_t length = strlen(text);
    const char *at = file.data, *end = at + file.bytes;
    while ((at = memchr(at, text[0], (size_t)(end - at))) &&
           ((size_t)(end - at) < length || memcmp(at, text, length) != 0))
        at++;
    tm_file_unmap(file);
    return at != NULL;
}
