// The input is a profile. It is read, shown, predicted from, written, and read again.
#include <stdlib.h>
#include <string.h>

#include "page/html.h"
#include "page/roofline.h"
#include "profile_tables.h"
#include "support.h"

static void check_reads_back(const tunemul_profile *profile) {
    char *first, *second;
    tunemul_profile *copy;
    REQUIRE(succeeded(tunemul_profile_serialize(profile, &first)));
    REQUIRE(succeeded(tunemul_profile_parse(first, strlen(first), &copy)));
    REQUIRE(succeeded(tunemul_profile_serialize(copy, &second)));
    REQUIRE(strcmp(first, second) == 0);
    tunemul_profile_free(copy);
    free(first);
    free(second);
}

static void show(const tunemul_profile *profile, bool as_csv) {
    cli_print_profile(profile, as_csv ? CLI_CSV : CLI_TABLE);
    const tm_node *node = profile->nodes;
    page_begin(node->name);
    for (size_t i = 0; i < node->device_count; i++) page_roofline(node, &node->devices[i]);
    free(page_end());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static tm_model model;
    if (!model.metadata) {
        REQUIRE(succeeded(tm_model_open("tinyllama-1.1b:q4_k_m", &model)));
        // Three layers take the same paths as all, in a seventh of the time.
        size_t kept = 0;
        while (strncmp(model.tensors[kept].name, "blk.3.", 6) != 0) kept++;
        model.tensor_count = kept;
        model.layers = 3;
    }
    tunemul_profile *profile;
    if (!succeeded(tunemul_profile_parse((const char *)data, bytes, &profile))) return 0;
    check_reads_back(profile);
    show(profile, bytes % 2);
    for (size_t i = 0; i < profile->node_count; i++) predict(&profile->nodes[i], &model);
    tunemul_profile_free(profile);
    return 0;
}
