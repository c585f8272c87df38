// Telling what a program or a library is without loading it.
#pragma once

#include <stdbool.h>

// Whether the file can be read and has this text somewhere in it.
bool tm_file_holds(const char *path, const char *text);
