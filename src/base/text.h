// Settings and lists as users type them.
#pragma once

#include "base/status.h"

enum { TM_NAME_BYTES = 64, TM_PATH_BYTES = 4096 };

// Takes the next item of a list separated by commas or spaces. False at the end of the list.
bool tm_next_item(const char **list, char item[TM_NAME_BYTES]);

// Adds an item to a comma-separated list, as far as it fits.
void tm_append_item(char *list, size_t size, const char *item);

// Replaces each byte that is not printable ASCII with a question mark.
void tm_keep_printable(char *text);

bool tm_ends_with(const char *text, const char *suffix);

// These three ignore the case of ASCII letters, whatever the locale.
int tm_strcasecmp(const char *a, const char *b);
int tm_strncasecmp(const char *a, const char *b, size_t most);
const char *tm_strcasestr(const char *text, const char *part);

// In the pattern * is any text, and [ab0-9] is one of those characters.
bool tm_matches(const char *pattern, const char *text);
