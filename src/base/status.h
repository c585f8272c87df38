// Failing with a message.
#pragma once

#include <stdarg.h>

#include "tunemul.h"

#if defined(__MINGW32__) && !defined(__clang__) // where plain printf means Microsoft's
#define TM_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define TM_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif
#define TM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// As vsnprintf in the C locale. The message is one line, with nothing that a terminal would act on,
// whatever names from files went into it.
void tm_format_message(char *message, size_t size, const char *format, va_list arguments)
    TM_PRINTF(3, 0);

// Sets this thread's last error. The arguments may include tunemul_last_error() itself.
void tm_set_error(const char *format, ...) TM_PRINTF(1, 2);

// A macro, so that static analysis sees which status comes back.
#define TM_FAIL(status, ...) (tm_set_error(__VA_ARGS__), (tunemul_status)(status))
#define TM_OUT_OF_MEMORY() TM_FAIL(TUNEMUL_NO_MEMORY, "out of memory")

#define TM_TRY(call)                                                                               \
    do {                                                                                           \
        const tunemul_status tried = (call);                                                       \
        if (tried != TUNEMUL_OK) return tried;                                                     \
    } while (0)
