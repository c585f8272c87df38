#include "base/structs.h"

#include <string.h>

enum { LARGEST_STRUCT = 4096 }; // more is a size that was never set

static size_t size_of(const void *given) {
    size_t size;
    memcpy(&size, given, sizeof size);
    return size;
}

static size_t shared_size(tm_struct kind, const void *given) {
    return size_of(given) < kind.size ? size_of(given) : kind.size;
}

tunemul_status tm_check_struct(tm_struct kind, const void *given) {
    if (!given) return TM_FAIL(TUNEMUL_INVALID, "the %s is NULL", kind.name);
    const size_t size = size_of(given);
    if (size >= kind.first_size && size <= LARGEST_STRUCT && size % _Alignof(size_t) == 0)
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "struct_size is %zu: set it to sizeof(%s)", size, kind.name);
}

tunemul_status tm_read_struct(tm_struct kind, void *copy, const void *given) {
    TM_TRY(tm_check_struct(kind, given));
    const size_t shared = shared_size(kind, given);
    for (size_t i = shared; i < size_of(given); i++)
        if (((const unsigned char *)given)[i] != 0)
            return TM_FAIL(TUNEMUL_UNSUPPORTED, "the %s uses a field of a later release",
                           kind.name);
    memcpy(copy, given, shared);
    memset((char *)copy + shared, 0, kind.size - shared);
    memcpy(copy, &kind.size, sizeof kind.size);
    return TUNEMUL_OK;
}

void tm_write_struct(tm_struct kind, void *given, const void *result) {
    memcpy((char *)given + sizeof(size_t), (const char *)result + sizeof(size_t),
           shared_size(kind, given) - sizeof(size_t));
}
