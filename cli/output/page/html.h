// The page that is being written. There is one at a time.
#pragma once

#include "base/status.h"

void page_begin(const char *title);
// Returns the whole page, for free().
char *page_end(void);

// The arguments must hold no text from a file or a user.
void page_markup(const char *format, ...) TM_PRINTF(1, 2);
// Any bytes, as text.
void page_text(const char *text);
// <tag>text</tag>, where the text may be any bytes.
void page_element(const char *tag, const char *format, ...) TM_PRINTF(2, 3);
