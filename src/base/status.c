#include "base/status.h"

#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/unicode.h"

static _Thread_local char last_error[1024];

const char *tunemul_last_error(void) { return last_error; }

void tm_format_message(char *message, size_t size, const char *format, va_list arguments) {
    const tm_locales locales = tm_enter_c_locale();
    vsnprintf(message, size, format, arguments);
    tm_leave_c_locale(locales);
    tm_make_harmless(message);
}

void tm_set_error(const char *format, ...) {
    char message[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    tm_format_message(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}
