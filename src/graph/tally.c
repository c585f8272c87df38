#include "graph/tally.h"

#include <stdio.h>

#include "kernels/fast_types.h"

enum { MOST_CAUSES = 16 };

typedef struct cause {
    char name[TM_NAME_BYTES];
    double flops;
} cause;

static void blame(cause causes[MOST_CAUSES], const tm_value *node, double flops, tm_isa isa) {
    const tunemul_type type = node->tensor->sources[0]->type;
    char label[TM_NAME_BYTES], name[TM_NAME_BYTES];
    if (!tm_has_own_kernels(type, isa))
        snprintf(name, sizeof name, "%.32s weights", tm_type_label(type, label));
    else
        snprintf(name, sizeof name, "%s",
                 tm_value_is(node, "MUL_MAT") ? TM_DENSE_WEIGHTS : "experts");
    cause *own = causes;
    while (own < causes + MOST_CAUSES - 1 && own->name[0] && strcmp(own->name, name) != 0) own++;
    memcpy(own->name, name, sizeof name);
    own->flops += flops;
}

static void count_our_matmul(tm_tally *tally, const tm_value *node, double flops) {
    const bool of_experts = tm_value_is(node, "MUL_MAT_ID");
    const int64_t batch = node->tensor->extents[of_experts ? 2 : 1];
    tally->matmuls.ours++;
    tally->our_flops += flops;
    tally->single_rows += batch == 1;
    tally->of_experts += of_experts;
    tally->on_devices += node->planned.is_on_device;
    if (tm_value_is(node, "MUL_MAT") && node->tensor->parameters[1] != 0) return; // rows of heads
    tally->largest_batch = tm_max(tally->largest_batch, batch);
}

tm_tally tm_tally_of(const tm_graph_index *index, tm_isa isa) {
    static const double large_share = 0.05;
    tm_tally tally = {0};
    cause causes[MOST_CAUSES] = {0};
    for (const tm_value *node = index->nodes; node < index->nodes + index->node_count; node++) {
        if (!node->computes) continue;
        const bool is_ours = !node->planned.is_foreign;
        tally.nodes++;
        tally.host_nodes += !is_ours;
        if (tm_value_is(node, "FLASH_ATTN_EXT")) {
            tally.attentions.all++;
            tally.attentions.ours += is_ours;
        }
        if (!tm_value_is(node, "MUL_MAT") && !tm_value_is(node, "MUL_MAT_ID")) continue;
        const gg_tensor *w = node->tensor->sources[0];
        const double flops = 2 * (double)w->extents[0] * (double)gg_values(node->tensor);
        tally.matmuls.all++;
        tally.all_flops += flops;
        if (is_ours) count_our_matmul(&tally, node, flops);
        else if (!tm_graph_value(index, w)->root->computes) blame(causes, node, flops, isa);
    }
    for (const cause *each = causes; each < causes + MOST_CAUSES; each++)
        if (each->flops > large_share * tally.all_flops)
            tm_append_item(tally.left, sizeof tally.left, each->name);
    if (tally.attentions.ours < tally.attentions.all)
        tm_append_item(tally.left, sizeof tally.left, "attention");
    return tally;
}

void tm_tally_add(tm_tally *sum, const tm_tally *more) {
    sum->nodes += more->nodes;
    sum->host_nodes += more->host_nodes;
    sum->phases += more->phases;
    sum->matmuls.ours += more->matmuls.ours;
    sum->matmuls.all += more->matmuls.all;
    sum->attentions.ours += more->attentions.ours;
    sum->attentions.all += more->attentions.all;
    sum->our_flops += more->our_flops;
    sum->all_flops += more->all_flops;
    sum->single_rows += more->single_rows;
    sum->of_experts += more->of_experts;
    sum->on_devices += more->on_devices;
    sum->largest_batch = tm_max(sum->largest_batch, more->largest_batch);
}
