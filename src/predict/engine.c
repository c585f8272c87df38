#include "predict/engine.h"

#include <math.h>

#include "base/size.h"
#include "base/text.h"
#include "ggml/build.h"
#include "kernels/fast_types.h"
#include "predict/threads.h"
#include "types/type.h"

// ggml's BLAS backend declines a matmul with a shorter side.
enum { SHORTEST_FOR_BLAS = 32 };
// It repacks rows in groups.
enum { FEWEST_REPACKED_ROWS = 8 };

static tm_rates rates_of(const tm_node *node, const tm_profile_device *device) {
    const tm_rates rates = {device, node->threads};
    for (const tm_type *const *type = tm_types; *type; type++)
        if (tm_rates_find(rates, (*type)->id)) return rates;
    return (tm_rates){0};
}

// As the plug-in decides until it is tuned. A profile lists the host's features after its version.
static bool host_is_unmatched(const tm_node *node) {
    tm_isa isa = TM_ISA_COUNT - 1;
    while (isa > TM_ISA_GENERIC && tm_strcasecmp(tm_isa_name(isa), node->cpu.isa) != 0) isa--;
    char feature[TM_NAME_BYTES];
    for (const char *list = node->ggml; isa != TM_ISA_GENERIC && tm_next_item(&list, feature);)
        if (tm_ggml_is_unmatched(feature, isa)) return true;
    return false;
}

tunemul_status tm_cpu_engine(const tm_node *node, bool with_plugin, const int64_t threads[2],
                             tm_engine *engine) {
    *engine = (tm_engine){
        .host = rates_of(node, tm_node_device(node, TM_SOURCE_GGML, TM_KIND_CPU)),
        .blas = rates_of(node, tm_node_device(node, TM_SOURCE_GGML, TM_KIND_ACCELERATOR)),
        .may_repack = true};
    // On a CPU that has only our portable C, the plug-in stays out.
    with_plugin &= !engine->host.device || tm_strcasecmp(node->cpu.isa, "generic") != 0;
    engine->isa = node->cpu.isa;
    if (with_plugin)
        engine->plugin = rates_of(node, tm_node_device(node, TM_SOURCE_OWN, TM_KIND_CPU));
    if (!(with_plugin ? engine->plugin : engine->host).device)
        return TM_FAIL(TUNEMUL_UNTUNED, "the profile of %s has no rates for %s", node->name,
                       with_plugin ? "tunemul's CPU kernels"
                                   : "llama.cpp's own CPU kernels; make it with --ggml DIR");
    for (int batched = 0; batched < 2; batched++) {
        const tm_rates rates = tm_main_rates(engine);
        engine->threads[batched] =
            threads[batched] ? threads[batched] : tm_best_threads(rates, batched);
        engine->gain[batched] = tm_thread_gain(rates, engine->threads[batched], batched);
    }
    engine->compared = node->compared;
    engine->compared_count = node->compared_count;
    engine->is_unmatched = with_plugin && engine->host.device && host_is_unmatched(node);
    engine->leaves_dense = engine->is_unmatched;
    for (size_t i = 0; i < node->compared_count; i++)
        engine->leaves_dense &= !node->compared[i].taken;
    engine->bandwidth = tm_read_bandwidth(&node->memory, engine->threads[0]);
    return TUNEMUL_OK;
}

bool tm_gpu_engine(const tm_node *node, const tm_profile_device *device, tm_engine *engine) {
    *engine = (tm_engine){.host = rates_of(node, device),
                          .gain = {1, 1},
                          .bandwidth = 1e9 * device->read_gbps.median};
    return engine->host.device != NULL;
}

// As host/policy.c decides: by a comparison, and else by the host's instruction sets.
static bool is_faster(const tm_engine *engine, const tm_weight *weight) {
    const tm_tensor *tensor = weight->tensor;
    char label[TM_NAME_BYTES];
    for (size_t i = 0; i < engine->compared_count; i++) {
        const tm_compared_shape *shape = &engine->compared[i];
        if (shape->n == tensor->sides[1] && shape->k == tensor->sides[0] &&
            tm_strcasecmp(shape->type, tm_type_label(tensor->type, label)) == 0)
            return shape->taken;
    }
    return !engine->is_unmatched || tensor->sides[2] > 1;
}

static bool plugin_takes(const tm_engine *engine, const tm_weight *weight) {
    return engine->plugin.device &&
           (!engine->host.device ||
            (tm_has_fast_kernels(weight->tensor->type) && is_faster(engine, weight)));
}

tm_rates tm_matmul_rates(const tm_engine *engine, const tm_weight *weight, int64_t tokens) {
    const tm_tensor *tensor = weight->tensor;
    if (plugin_takes(engine, weight)) return engine->plugin;
    const bool large =
        tm_min(tokens, tm_min(tensor->sides[0], tensor->sides[1])) >= SHORTEST_FOR_BLAS;
    const bool to_blas = large && !tm_is_expert_weight(weight) &&
                         tm_rates_find(engine->blas, tensor->type) &&
                         !tm_repacked_bytes(engine, weight);
    return to_blas ? engine->blas : engine->host;
}

tm_rates tm_attention_rates(const tm_engine *engine, tunemul_type type) {
    const bool is_ours = tm_type_find(type)->decode || !engine->host.device;
    return engine->plugin.device && is_ours ? engine->plugin : engine->host;
}

tm_rates tm_recurrence_rates(const tm_engine *engine, const tm_recurrent *layer) {
    const bool is_ours = layer->kind != TM_OTHER_RECURRENCE || !engine->host.device;
    return engine->plugin.device && is_ours ? engine->plugin : engine->host;
}

int64_t tm_repacked_bytes(const tm_engine *engine, const tm_weight *weight) {
    if (!engine->may_repack || weight->used == 0 || plugin_takes(engine, weight)) return 0;
    const tm_device_rate *rate = tm_nearest_rate(engine->host, weight, weight->tensor->type, 0);
    if (!rate || !rate->repacked || weight->tensor->sides[1] % FEWEST_REPACKED_ROWS != 0) return 0;
    // AMX's layout has some bytes more in each block.
    const int64_t row = tm_row_bytes(tm_type_find(weight->tensor->type), rate->k);
    const double growth =
        rate->repacked_row_bytes > row ? (double)rate->repacked_row_bytes / (double)row : 1;
    return (int64_t)fmin(growth * (double)weight->tensor->bytes, 0x1p62);
}
