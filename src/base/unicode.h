// Text from files and arguments, which may be anything. Each edit keeps the length or shortens it.
#pragma once

#include <stddef.h>

// Puts a question mark for each byte that is not part of valid UTF-8.
void tm_make_valid(char *text);

// Also for each character that controls a terminal, ends a line or reorders text.
void tm_make_harmless(char *text);

// The characters of valid text.
size_t tm_characters(const char *text);
