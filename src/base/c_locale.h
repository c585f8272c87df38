// A program may have called setlocale. Our numbers keep their decimal point all the same.
#pragma once

#include <locale.h>

typedef struct tm_locales {
    locale_t own, before;
} tm_locales;

// For this thread alone. Should there be no memory for it, the thread stays in its locale.
static inline tm_locales tm_enter_c_locale(void) {
    const locale_t own = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (tm_locales){own, uselocale(own)};
}

static inline void tm_leave_c_locale(tm_locales locales) {
    uselocale(locales.before);
    if (locales.own) freelocale(locales.own);
}
