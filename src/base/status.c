#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[1024];

const char *tunemul_last_error(void) { return last_error; }

void tm_set_error(const char *format, ...) {
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

tunemul_status tm_read_struct(void *copy, size_t size, const void *given, const char *name) {
    enum { LARGEST_STRUCT = 4096 };
    if (!given) return TM_FAIL(TUNEMUL_INVALID, "the %s is NULL", name);
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < size || given_size > LARGEST_STRUCT)
        return TM_FAIL(TUNEMUL_INVALID, "struct_size is %zu: set it to sizeof(%s)", given_size,
                       name);
    for (size_t i = size; i < given_size; i++)
        if (((const unsigned char *)given)[i] != 0)
            return TM_FAIL(TUNEMUL_UNSUPPORTED, "the %s uses a field of a later release", name);
    memcpy(copy, given, size);
    return TUNEMUL_OK;
}
