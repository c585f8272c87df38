// A program of your own would make this call in main. This file adds it to one that stays as it is.
#include <tunemul_ggml.h>

__attribute__((constructor)) static void attach(void) { tunemul_attach_ggml(); }
