#include "predict/warnings.h"

#include <inttypes.h>
#include <stdarg.h>

#include "backends/backend.h"
#include "base/size.h"
#include "predict/threads.h"
#include "types/type.h"

// A type with less of a layer's arithmetic, such as a router's f32, may be guessed without a word.
static const double negligible_share = 0.02;

void tm_warn(const tm_warnings *warnings, const char *format, ...) {
    if (!warnings->options->warning) return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    tm_format_message(message, sizeof message, format, arguments);
    va_end(arguments);
    warnings->options->warning(warnings->options->user, message);
}

static void doubt_layers(tm_warnings *warnings, const tm_request *request) {
    const tm_weight *unplaced = request->outline.unplaced;
    bool lacks_heads = false, chooses_keys = false;
    for (int64_t i = 0; i < request->parts.layer_count; i++) {
        const tm_layer *layer = &request->layers[i];
        chooses_keys |= layer->index_keys > 0 || layer->compression > 0;
        lacks_heads |= layer->passes > 0 && layer->heads == 0 &&
                       layer->recurrent.kind == TM_NO_STATE &&
                       tm_part_find(&request->parts.layers[i], "attn_q*");
    }
    if (lacks_heads)
        TM_DOUBT(warnings, "the model does not say how many heads it has, so attention and its "
                           "cache are left out");
    else if (unplaced)
        TM_DOUBT(
            warnings,
            "its layers have parts that this release knows only as matmuls, such as %s, so the "
            "compute buffer is a generous guess, and it may be slower",
            unplaced->tensor->name);
    else if (chooses_keys)
        TM_DOUBT(warnings,
                 "its attention is sparse, which no profile measures, so the rates of matmuls and "
                 "of full attention stand in");
}

void tm_doubt_model(tm_warnings *warnings, const tm_request *request) {
    const tm_model *model = request->model;
    doubt_layers(warnings, request);
    if (tm_model_hides_windows(model))
        TM_DOUBT(warnings,
                 "the model does not say which layers have its sliding window, so each is "
                 "taken to cache the whole context");
    if (request->expert && tm_model_count(model, "expert_used_count", 0, 0) == 0)
        TM_DOUBT(warnings, "the model does not say how many experts a token uses");
    const int64_t trained = tm_model_count(model, "context_length", 0, INT64_MAX);
    if (request->slot_context - 255 > trained)
        tm_warn(warnings, "the model was trained on contexts of at most %" PRId64 " tokens",
                trained);
}

void tm_doubt_flags(tm_warnings *warnings, const tm_request *request) {
    const tm_settings *settings = &request->settings;
    if (settings->uncounted[0])
        TM_DOUBT(warnings,
                 "these flags change llama.cpp's memory or speed, and are not counted: %s",
                 settings->uncounted);
    if (settings->ignored[0])
        tm_warn(warnings, "these flags are passed over: %s", settings->ignored);
    if (!settings->flash_attention)
        TM_DOUBT(warnings,
                 "only flash attention is measured, so without it the speeds are a guess");
    if (request->cache_ram_mib < 0)
        TM_DOUBT(warnings,
                 "the prompt cache has no limit, and is counted as one whole context; many "
                 "short chats can take more");
}

tunemul_status tm_check_idle(const tm_node *node) {
    if (node->busy_percent == 0) return TUNEMUL_OK;
    return TM_FAIL(
        TUNEMUL_FAILED,
        "%s was busy: other work took %" PRId64 "%% of the time in which it was measured, "
        "so its profile gives no speeds; stop that work, or give fewer threads with -t, and "
        "profile again",
        node->name, node->busy_percent);
}

void tm_doubt_cache_on_gpu(tm_warnings *warnings, const tm_request *request) {
    if (request->settings.key_type != request->settings.value_type)
        TM_DOUBT(warnings, "with keys and values of two types, a GPU may leave attention to the "
                           "CPU, which is much slower; give -ctk and -ctv the same");
}

void tm_doubt_threads(tm_warnings *warnings, const tm_request *request, const tm_engine *cpu) {
    const int64_t threads = tm_max(request->settings.threads[0], request->settings.threads[1]);
    const int64_t most = tm_most_threads(tm_main_rates(cpu));
    if (threads > most)
        TM_DOUBT(warnings, "the profile has no rates on more than %" PRId64 " threads", most);
    else if (threads > 0 && threads < most && !tm_compares_threads(tm_main_rates(cpu)))
        TM_DOUBT(warnings, "the profile has no rates on fewer than %" PRId64 " threads", most);
}

static double operations_of(const tm_part *part) {
    double operations = 0;
    for (size_t i = 0; i < part->type_count; i++) operations += (double)part->types[i].operations;
    return operations;
}

static void list_once(char *list, size_t size, tunemul_type type) {
    char buffer[TM_NAME_BYTES];
    const char *label = tm_type_label(type, buffer);
    if (!tm_backend_listed(list, label)) tm_append_item(list, size, label);
}

static void doubt_plugin(tm_warnings *warnings, const tm_engine *engine) {
    const char *isa = engine->isa;
    if (tm_strcasecmp(isa, "generic") == 0)
        TM_DOUBT(warnings, "the plug-in has no kernels for this CPU, and llama.cpp's own were not "
                           "measured; profile with --ggml");
    if (engine->compared_count == 0 &&
        (engine->leaves_dense || tm_strcasecmp(isa, "dotprod") == 0 ||
         tm_strcasecmp(isa, "i8mm") == 0))
        tm_warn(warnings,
                "on this CPU the plug-in leaves dense weights to llama.cpp until 'tunemul "
                "tune MODEL --llama DIR' has shown where it is faster; profile again after that");
}

// Lists of what has no rate.
typedef struct gaps {
    char weights[256], batches[256], caches[256];
    const char *recurrence;
    bool has_other_recurrence;
} gaps;

static void find_matmul_gaps(const tm_request *request, const tm_engine *engine,
                             const tm_part *part, gaps *gaps) {
    const double negligible = negligible_share * operations_of(part);
    for (const tm_weight *weight = part->weights; weight < part->weights + part->weight_count;
         weight++) {
        const tm_tensor *tensor = weight->tensor;
        if (!(2 * (double)weight->used * (double)tensor->sides[0] * (double)tensor->sides[1] >
              negligible))
            continue;
        const tm_rates rates = tm_matmul_rates(engine, weight, 1);
        if (!tm_rates_find(rates, tensor->type))
            list_once(gaps->weights, sizeof gaps->weights, tensor->type);
        else if ((request->generation.tokens > 0 &&
                  !tm_rates_have_batch(rates, tensor->type, false)) ||
                 (request->prompt.tokens > 1 && part != &request->parts.output &&
                  !tm_rates_have_batch(rates, tensor->type, true)))
            list_once(gaps->batches, sizeof gaps->batches, tensor->type);
    }
}

static void find_layer_gaps(const tm_request *request, const tm_engine *engine,
                            const tm_layer *layer, gaps *gaps) {
    const tunemul_type types[] = {request->settings.key_type, request->settings.value_type};
    for (size_t i = 0; i < TM_COUNT(types) && layer->heads > 0; i++)
        if (!tm_rates_have_attention(tm_attention_rates(engine, types[i]), types[i]))
            list_once(gaps->caches, sizeof gaps->caches, types[i]);
    const tm_recurrent *own = &layer->recurrent;
    if (own->heads == 0) return;
    if (tm_recurrence_seconds(tm_recurrence_rates(engine, own), own, 1) == 0)
        gaps->recurrence = tm_recurrence_operation(own);
    else gaps->has_other_recurrence |= own->kind == TM_OTHER_RECURRENCE;
}

void tm_doubt_rates(tm_warnings *warnings, const tm_request *request, const tm_engine *engine,
                    int64_t first, int64_t end) {
    gaps gaps = {0};
    for (int64_t index = first; index < end; index++) {
        if (request->layers[index].passes == 0) continue;
        find_matmul_gaps(request, engine, tm_request_part(request, index), &gaps);
        find_layer_gaps(request, engine, &request->layers[index], &gaps);
    }
    const char *name = tm_main_rates(engine).device->name;
    if (engine->plugin.device) doubt_plugin(warnings, engine);
    if (gaps.weights[0])
        TM_DOUBT(
            warnings,
            "the profile has no rate for %s on %s, so that of a type of about the same size "
            "stands in; profile with this model, and with --ggml for a type that tunemul lacks",
            gaps.weights, name);
    if (gaps.batches[0])
        TM_DOUBT(warnings,
                 "the profile lacks the rate of %s on %s for a prompt or for generating, so the "
                 "other stands in; profile again",
                 gaps.batches, name);
    if (gaps.caches[0])
        TM_DOUBT(
            warnings,
            "the profile has no rate for attention in %s on %s, so that of another cache or of "
            "matmuls stands in",
            gaps.caches, name);
    if (gaps.recurrence)
        TM_DOUBT(warnings,
                 "the profile has no rate for the operation %s on %s, so each token is assumed to "
                 "read and write the state as fast as a matmul reads floats; profile again",
                 gaps.recurrence, name);
    if (gaps.has_other_recurrence)
        TM_DOUBT(warnings,
                 "no profile measures this model's kind of recurrence, so the rate of the "
                 "delta net stands in");
}
