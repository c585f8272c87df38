// The files of kernels/, which cmake/embed.cmake turns into C.
#pragma once

typedef struct tm_opencl_source {
    const char *name; // without folder or extension
    const char *text;
} tm_opencl_source;

// Ends with a NULL name.
extern const tm_opencl_source tm_opencl_sources[];
