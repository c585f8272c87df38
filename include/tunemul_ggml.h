// For a program that links ggml statically, where the plug-in cannot be loaded from outside.
#ifndef TUNEMUL_GGML_H
#define TUNEMUL_GGML_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// Makes tunemul stand in for ggml's CPU backend from now on. Call it before loading a model. It
// prints the plug-in's start-up line. If it returns false, ggml works as it would have.
bool tunemul_attach_ggml(void);

#ifdef __cplusplus
}
#endif

#endif
