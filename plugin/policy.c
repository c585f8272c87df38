#include "policy.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "backends/cpu/driver.h"
#include "backends/cpu/fast_types.h"
#include "host.h"
#include "residents.h"
#include "tuner/comparisons.h"
#include "tuners.h"

// Kernels compute a whole panel and round a whole block, which smaller products would waste.
enum { FEWEST_COLUMNS = TM_PANEL, SHORTEST_ROW = 32 };

static const tm_tuner *tuner;
static const tm_tuner *_Atomic running_tuner; // for the host's thread count, once that is known
static tm_comparisons comparisons;
static const char *unmatched_isa;
static bool takes_all;

static struct {
    pthread_mutex_t lock;
    double offered_flops, taken_flops;
    char declined_types[256];
    atomic_bool were_offered; // so the host is llama.cpp, and not some other user of ggml
} weights = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool context_is_starting;
static _Thread_local const gg_tensor *left_to_gpu;

tunemul_status policy_open(void) {
    tuner = tuner_for(0);
    if (!tuner) return TUNEMUL_FAILED;
    if (tuner->machine.isa == TM_ISA_GENERIC)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "our only kernels for this CPU are portable C");
    // The context has already warned of a store that cannot be read.
    (void)tm_comparisons_load(tuner->store, &tuner->machine, host.build.name, &comparisons);
    unmatched_isa = tm_ggml_unmatched_isa(&host.ggml, tuner->machine.isa);
    if (!unmatched_isa || comparisons.count > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "this ggml uses %s, and our kernels may be slower; to use them where they are "
                   "faster, run: tunemul tune MODEL --ggml '%s'",
                   unmatched_isa, host.folder);
}

static gg_buffer *buffer_of(const gg_tensor *tensor) {
    return tensor->view_of ? tensor->view_of->buffer : tensor->buffer;
}

// Anything else would be copied for us at every step.
static bool is_in_memory(const gg_tensor *node) {
    for (int i = 0; i < GG_SOURCES; i++) {
        gg_buffer *buffer = node->sources[i] ? buffer_of(node->sources[i]) : NULL;
        if (buffer && !host.backend_buft_is_host(host.backend_buffer_get_type(buffer)))
            return false;
    }
    return true;
}

// llama.cpp places each weight by asking about a product with it, in an empty buffer.
static bool is_load_question(const gg_tensor *node) {
    gg_buffer *buffer = operation_is_product(node) ? node->sources[0]->buffer : NULL;
    return buffer && host.backend_buffer_get_size(buffer) == 0 &&
           host.backend_buffer_get_usage(buffer) == GG_USAGE_ANY;
}

static bool can_compute(const operation *operation) {
    const tunemul_product *product = &operation->product;
    if (operation->kind == OPERATION_OTHER) return false;
    if (operation->kind == OPERATION_SCALING)
        return operation->node->extents[0] >= SHORTEST_ROW &&
               operation_values(operation->node) >= TM_FEWEST_SCALED;
    if (operation->kind == OPERATION_ATTENTION)
        return tm_attention_supported(&operation->attention, tuner->machine.isa);
    // Only the CPU's strategies can route rows to experts.
    const char *backends = operation->kind == OPERATION_EXPERTS ? "cpu" : NULL;
    return tm_has_own_kernels(product->type, tuner->machine.isa) && product->n >= FEWEST_COLUMNS &&
           product->k >= SHORTEST_ROW && tm_default_strategy(&tuner->strategies, product, backends);
}

static void advise_measuring(void) {
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&advised)) return;
    tm_log(&host.logger, TUNEMUL_LOG_WARNING,
           "some weights stay with this ggml's %s kernels until ours are measured against them: "
           "tunemul tune MODEL --ggml '%s'",
           unmatched_isa, host.folder);
}

// How many times faster than our CPU kernels the device is, where it would get the product.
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

static bool favours(const tm_comparison *comparison, const operation *operation, bool at_load) {
    return at_load ? tm_comparison_favours_weights(comparison)
                   : tm_comparison_favours_batch(comparison, operation_batch(operation));
}

// The comparison was with our CPU kernels. Weights cannot be handed back if the device turns out
// to have no room, so they are taken for its sake only if that would lose nothing.
static bool is_faster_on_device(const tm_comparison *measured, const operation *operation,
                                bool at_load) {
    if (operation->kind != OPERATION_PRODUCT ||
        (at_load && !tm_comparison_allows_weights(measured)))
        return false;
    const bool resident = at_load || residents_would_keep(operation->node->sources[0]);
    tm_comparison scaled = *measured;
    for (tm_speedup *speedup = scaled.speedups; speedup < scaled.speedups + scaled.count;
         speedup++) {
        const double gain = device_gain(operation_shape(operation), speedup->batch, resident);
        speedup->over_best *= gain;
        speedup->over_plain *= gain;
    }
    return favours(&scaled, operation, at_load);
}

static bool is_faster(const operation *operation, bool at_load) {
    if (operation->kind == OPERATION_SCALING) return true;
    // Its f16 product is only a stand-in for attention, to go by where nothing else is known.
    if (operation->kind == OPERATION_ATTENTION && !unmatched_isa) return true;
    const tm_comparison *measured = tm_comparisons_find(&comparisons, operation_shape(operation));
    if (!measured && at_load && unmatched_isa) advise_measuring();
    if (!measured) return !unmatched_isa;
    return favours(measured, operation, at_load) ||
           is_faster_on_device(measured, operation, at_load);
}

static bool blas_accepts(const gg_tensor *node) {
    for (size_t i = 0; i < host.backend_dev_count(); i++) {
        gg_device *device = host.backend_dev_get(i);
        if (strcmp(host.backend_dev_name(device), "BLAS") == 0)
            return host.backend_dev_supports_op(device, node);
    }
    return false;
}

// With `-fa auto`, a new context schedules a trial graph, and turns flash attention off if that
// lands anywhere but on the CPU. It does so before it allocates any memory to compute in.
static bool passes_attention_probe(const operation *operation) {
    return operation->kind != OPERATION_ATTENTION || !context_is_starting;
}

void policy_take_all_that_can_run(void) { takes_all = true; }
void policy_note_start(void) { context_is_starting = weights.were_offered; }
bool policy_host_is_llama(void) { return weights.were_offered; }
void policy_note_tuner(const tm_tuner *running) { running_tuner = running; }
void policy_note_use(void) { context_is_starting = false; }

static bool is_gpu(gg_device *device) {
    const int type = host.backend_dev_type(device);
    return type == GG_DEVICE_GPU || type == GG_DEVICE_INTEGRATED_GPU;
}

// After experts that stay in RAM, the scheduler gives their scaling to the GPU that has the
// factors.
static bool gpu_may_scale(const operation *operation) {
    for (size_t i = 0; operation->kind == OPERATION_SCALING && i < host.backend_dev_count(); i++)
        if (is_gpu(host.backend_dev_get(i))) return true;
    return false;
}

// Without us, a BLAS would have been asked first, and a GPU only about what fell to the CPU.
static bool gpu_would_take(const gg_tensor *node) {
    bool wanted = false;
    for (size_t i = 0; i < host.backend_dev_count(); i++) {
        gg_device *device = host.backend_dev_get(i);
        if (is_gpu(device))
            wanted |= host.backend_dev_offload_op(device, node) &&
                      host.backend_dev_supports_op(device, node);
    }
    return wanted && !blas_accepts(node);
}

static void note_weight(const gg_tensor *node, bool taken) {
    const char *type = tunemul_type_name(node->sources[0]->type);
    pthread_mutex_lock(&weights.lock);
    weights.were_offered = true;
    weights.offered_flops += operation_flops(node);
    if (taken) weights.taken_flops += operation_flops(node);
    else if (type && !tm_backend_listed(weights.declined_types, type))
        tm_append_item(weights.declined_types, sizeof weights.declined_types, type);
    pthread_mutex_unlock(&weights.lock);
}

bool policy_prefers_ours(const operation *operation) {
    return can_compute(operation) && (takes_all || is_faster(operation, false));
}

bool policy_takes(const gg_tensor *node) {
    const bool asked_again = left_to_gpu == node;
    left_to_gpu = NULL;
    operation operation;
    operation_read(node, &operation);
    if (operation.kind == OPERATION_NOTHING) return true;
    if (takes_all) return can_compute(&operation);
    const bool at_load = is_load_question(node);
    const bool takes = can_compute(&operation) && is_in_memory(node) &&
                       is_faster(&operation, at_load) && passes_attention_probe(&operation) &&
                       !gpu_may_scale(&operation);
    if (at_load) note_weight(node, takes);
    if (!takes || at_load || asked_again || !gpu_would_take(node)) return takes;
    // The scheduler offers a GPU only what falls to the CPU. If no GPU in use takes it, the very
    // next question is whether we will after all.
    left_to_gpu = node;
    return false;
}

void policy_report(void) {
    pthread_mutex_lock(&weights.lock);
    if (weights.offered_flops > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "took %.1f%% of the arithmetic on weights that are not on a GPU%s%s",
               100 * weights.taken_flops / weights.offered_flops,
               weights.declined_types[0] ? "; the rest is in " : "", weights.declined_types);
    weights.offered_flops = weights.taken_flops = 0;
    weights.declined_types[0] = '\0';
    pthread_mutex_unlock(&weights.lock);
}
