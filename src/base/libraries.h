// Loading shared libraries.
#pragma once

#include "base/text.h"

#if defined(_WIN32)
#define TM_LIBRARY_PREFIX ""
#define TM_LIBRARY_SUFFIX ".dll"
#define TM_EXPORT __declspec(dllexport)
#else
#define TM_LIBRARY_PREFIX "lib"
#define TM_LIBRARY_SUFFIX ".so"
#define TM_EXPORT __attribute__((visibility("default")))
#endif
#define TM_LIBRARY(name) TM_LIBRARY_PREFIX name TM_LIBRARY_SUFFIX

// By its path, or by its name on the system's search path. Its symbols stay private to the handle.
// NULL, with the last error set, on failure.
void *tm_library_open(const char *name);
void tm_library_close(void *library);

// Looks in the library and in those that it needs. NULL if none has the symbol.
void *tm_library_find(void *library, const char *symbol);

// A handle that keeps loaded the library or program that holds this address, or NULL.
void *tm_library_around(const void *address);

// The file of that library or program. A link by which a library was loaded is not followed.
bool tm_library_path(const void *address, char path[TM_PATH_BYTES]);
