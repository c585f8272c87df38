// Runs a fuzz target on the files that are named, without libFuzzer.
#include <stdlib.h>

#include "support.h"

int main(int count, char **arguments) {
    enum { LONGEST_INPUT = 1 << 20 };
    static uint8_t data[LONGEST_INPUT];
    LLVMFuzzerInitialize(&count, &arguments);
    for (int i = 1; i < count; i++) {
        fprintf(stderr, "%s\n", arguments[i]);
        FILE *file = fopen(arguments[i], "rbe");
        REQUIRE(file);
        const size_t bytes = fread(data, 1, sizeof data, file);
        REQUIRE(feof(file));
        fclose(file);
        LLVMFuzzerTestOneInput(data, bytes);
    }
    return count > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
