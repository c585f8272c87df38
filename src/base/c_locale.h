// A program may have called setlocale. Our numbers keep their decimal point all the same.
#pragma once

typedef struct tm_locales {
    void *own, *before;
} tm_locales;

// For this thread alone. Should there be no memory for it, the thread stays in its locale.
tm_locales tm_enter_c_locale(void);
void tm_leave_c_locale(tm_locales locales);
