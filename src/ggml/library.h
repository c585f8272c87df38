// Finding ggml's functions in a build of it.
#pragma once

#include "base/status.h"
#include "ggml/abi.h"

#define TM_GGML_FIELD(result, name, arguments) result(*name) arguments; // NOLINT: a declarator

typedef struct tm_ggml {
    void *library;
    GG_COMMON_FUNCTIONS(TM_GGML_FIELD)
    GG_MAINLINE_FUNCTIONS(TM_GGML_FIELD)
    GG_FORK_FUNCTIONS(TM_GGML_FIELD)
    gg_device *(*backend_dev_by_type)(int); // NULL in a host that hides its list of backends
    bool is_fork;                           // ik_llama.cpp, which has no mainline functions
    void (*fork_repack)(gg_tensor *tensor); // interleaves rows in place, and changes the type
} tm_ggml;

// Mainline's functions from a library that is loaded, or those of ik_llama.cpp.
tunemul_status tm_ggml_bind(void *library, tm_ggml *ggml);
tunemul_status tm_ggml_bind_fork(void *library, tm_ggml *ggml);

typedef struct tm_ggml_symbol {
    const char *name; // NULL ends a table
    void (*function)(void);
} tm_ggml_symbol;

// The functions of a ggml that is linked statically. This variable's address serves as its library.
extern const tm_ggml_symbol *tm_ggml_linked;

// NULL if the library has no such function.
void *tm_ggml_look_up(void *library, const char *name);

// `function` points to a function pointer.
tunemul_status tm_ggml_find(void *library, const char *name, void *function);

// A function that the CPU backend of mainline offers by name, or NULL.
void *tm_ggml_cpu_function(const tm_ggml *ggml, const char *name);
