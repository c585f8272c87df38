#include "host/policy.h"

#include <math.h>
#include <stdatomic.h>

#include "host/host.h"
#include "host/residents.h"
#include "host/tuners.h"
#include "tune/comparisons.h"

static const tm_tuner *tuner;
static const tm_tuner *_Atomic running_tuner; // for the host's thread count, once that is known
static tm_comparisons comparisons;
static const char *unmatched_isa;
static bool takes_all;

tunemul_status policy_open(void) {
    tuner = tuner_for(0);
    if (!tuner) return TM_FAIL(TUNEMUL_FAILED, "%s", tunemul_last_error());
    if (!tm_op_kernels_for(tuner->machine.isa))
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "our kernels need AVX2 or Arm's dot products, which this CPU lacks or "
                       "TUNEMUL_ISA rules out");
    const tunemul_product product = tm_shape_product((tunemul_shape){TUNEMUL_F32, 32, 32}, 1);
    if (!tm_default_strategy(&tuner->strategies, &product, "cpu"))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "TUNEMUL_BACKENDS leaves out cpu; add it");
    // The context has already warned of a store that cannot be read.
    (void)tm_comparisons_load(tuner->store, &tuner->machine, host.api.build.name, &comparisons);
    unmatched_isa = tm_ggml_unmatched_isa(&host.api.build, tuner->machine.isa);
    return TUNEMUL_OK;
}

tm_isa policy_isa(void) { return tuner->machine.isa; }
const char *policy_unmatched_isa(void) { return unmatched_isa; }
void policy_take_all_that_can_run(void) { takes_all = true; }
void policy_note_tuner(const tm_tuner *running) { running_tuner = running; }

// How many times faster than our CPU kernels the device is, where it would get the matmul.
static double device_gain(tunemul_shape shape, int64_t batch, bool resident) {
    const tm_tuner *own = running_tuner;
    if (!own) own = tuner;
    const tunemul_product product = tm_shape_product(shape, batch);
    const tm_strategy *strategy = resident ? tm_tuner_resident_strategy(own, &product, NULL)
                                           : tm_select(&own->selector, shape, batch);
    tm_estimate device;
    if (!strategy || !strategy->device ||
        !tm_selector_estimate(&own->selector, shape, batch, strategy, &device))
        return 1;
    return fmax(1, tm_selector_best_us(&own->selector, shape, batch, "cpu", TM_NEEDS_NOTHING) /
                       device.total_us);
}

static bool favours(const tm_comparison *comparison, const tunemul_product *product, bool at_load) {
    return at_load ? tm_comparison_favours_weights(comparison)
                   : tm_comparison_favours_batch(comparison, tm_product_rows(product));
}

// The comparison was with our CPU kernels. Weights cannot be handed back if the device turns out
// to have no room, so they are taken for its sake only if that would lose nothing.
static bool is_faster_on_device(const tm_comparison *measured, const gg_tensor *node,
                                const tunemul_product *product, bool at_load) {
    if (at_load && !tm_comparison_allows_weights(measured)) return false;
    const bool resident = at_load || residents_would_keep(node->sources[0]);
    const tunemul_shape shape = {product->type, product->n, product->k};
    tm_comparison scaled = *measured;
    for (tm_speedup *speedup = scaled.speedups; speedup < scaled.speedups + scaled.count;
         speedup++) {
        const double gain = device_gain(shape, speedup->batch, resident);
        speedup->over_best *= gain;
        speedup->over_plain *= gain;
    }
    return favours(&scaled, product, at_load);
}

// Latent attention has a matrix for each head. ggml would repack those for AMX, and then abort at
// their permuted activations.
static bool is_stack_of_heads(const tunemul_product *product, bool at_load) {
    return product->w_batches[0] > 1 && (at_load || tm_is_quantized(tm_type_find(product->type)));
}

static bool is_faster(const gg_tensor *node, const tunemul_product *product, bool of_experts,
                      bool at_load) {
    if (takes_all) return true;
    const tm_comparison *measured =
        tm_comparisons_find(&comparisons, (tunemul_shape){product->type, product->n, product->k});
    if (!measured) return of_experts || !unmatched_isa || is_stack_of_heads(product, at_load);
    return favours(measured, product, at_load) ||
           (!of_experts && is_faster_on_device(measured, node, product, at_load));
}

bool policy_prefers_ours(const gg_tensor *node, const tunemul_product *product, bool of_experts) {
    return is_faster(node, product, of_experts, false);
}

static bool takes(const gg_tensor *node, bool at_load) {
    tm_matmul_node matmul;
    return tm_read_matmul(&host.api, node, tuner->machine.isa, &matmul) &&
           is_faster(node, &matmul.product, matmul.of_experts, at_load);
}

bool policy_takes(const gg_tensor *node) { return takes(node, false); }
bool policy_wants_weights(const gg_tensor *node) { return takes(node, true); }

bool policy_is_load_question(const gg_tensor *node) {
    gg_buffer *buffer = node->sources[0] ? node->sources[0]->buffer : NULL;
    if (!buffer || host.backend_buffer_get_size(buffer) != 0 ||
        host.api.backend_buffer_get_usage(buffer) != GG_USAGE_ANY ||
        gg_values(node->sources[0]) == 0)
        return false;
    residents_note_weights_are_fixed();
    return true;
}
