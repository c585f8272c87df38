// The input is a GGJT file.
#include <string.h>

#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    // GGUF has its own target, and would draw the fuzzer away.
    if (bytes < 4 || memcmp(data, "GGUF", 4) != 0) use_model(write_input(data, bytes));
    return 0;
}
