// The input is a profile. It is read, shown, predicted and planned from, written, and read again.
#include <stdlib.h>
#include <string.h>

#include "cli/output/page/html.h"
#include "cli/output/page/roofline.h"
#include "cli/output/plan_commands.h"
#include "cli/output/profile_tables.h"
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

static void check_plan(tm_plan *plan) {
    int64_t layers = 0;
    for (size_t i = 0; i < plan->cluster.holder_count; i++) layers += tm_plan_share(plan, i).layers;
    REQUIRE(layers == plan->request.parts.layer_count);
    REQUIRE(is_speed(tm_split_speed(&plan->cluster, &plan->split, plan->request.generation)));
    tm_speeds alone, usual;
    if (succeeded(tm_plan_compare(plan, &alone, &usual)))
        REQUIRE(is_speed(alone.generation) && is_speed(usual.generation));
    cli_address addresses[TM_MOST_MEMBERS];
    if (!succeeded(cli_find_addresses(&plan->cluster, NULL, addresses))) return;
    for (size_t i = 0; i < plan->cluster.member_count; i++) {
        json_t *commands = cli_plan_commands(plan, i, addresses, &(cli_options){.model = "m.gguf"});
        for (size_t j = 0; j < json_array_size(commands); j++)
            check_message(NULL, json_string_value(json_array_get(commands, j)));
        json_decref(commands);
    }
}

static void plan(const tunemul_profile *profile, const tm_model *model, bool for_prompt) {
    const tunemul_predict_options request = {.struct_size = sizeof request,
                                             .warning = check_message};
    const tunemul_plan_options options = {
        .struct_size = sizeof options, .request = &request, .for_prompt = for_prompt};
    static tm_plan made;
    if (succeeded(tm_plan_make(&profile, 1, model, &options, &made)) && made.runs)
        check_plan(&made);
    tm_plan_close(&made);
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
    plan(profile, &model, bytes % 4 == 0);
    tunemul_profile_free(profile);
    return 0;
}
