#include "planner/warnings.h"

#include <inttypes.h>
#include <stdarg.h>

#include "backends/backend.h"
#include "base/text.h"
#include "model/architectures.h"
#include "planner/threads.h"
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

static bool has_attention(const tm_request *request) {
    for (int64_t i = 0; i < request->parts.layer_count; i++)
        if (request->layers[i].heads > 0) return true;
    return false;
}

static bool has_experts(const tm_model *model) {
    for (size_t i = 0; i < model->tensor_count; i++)
        if (tm_is_expert_weight(&(tm_weight){.tensor = &model->tensors[i]})) return true;
    return false;
}

void tm_doubt_model(tm_warnings *warnings, const tm_request *request) {
    const tm_model *model = request->model;
    tm_architecture architecture;
    if (!tm_architecture_find(model->architecture, &architecture))
        TM_DOUBT(warnings,
                 "the architecture '%s' is not one that this release understands; only its "
                 "products and plain attention are counted, so it may be much slower and need "
                 "other memory",
                 model->architecture ? model->architecture : "");
    else if (!has_attention(request))
        TM_DOUBT(warnings, "the model does not say how many heads it has, so attention and its "
                           "cache are left out");
    if (has_experts(model) && tm_model_count(model, "expert_used_count", 0, 0) == 0)
        TM_DOUBT(warnings, "the model does not say how many experts a token uses");
    const int64_t trained = tm_model_count(model, "context_length", 0, INT64_MAX);
    if (request->context - 255 > trained)
        tm_warn(warnings, "the model was trained on contexts of at most %" PRId64 " tokens",
                trained);
}

void tm_doubt_machine(tm_warnings *warnings, const tm_node *node) {
    if (node->busy_percent > 0)
        TM_DOUBT(warnings,
                 "%s was busy with other work while it was measured, so it may be faster than this",
                 node->name);
}

void tm_doubt_cache_on_gpu(tm_warnings *warnings, const tm_request *request) {
    if (request->key_type != request->value_type)
        TM_DOUBT(warnings, "with keys and values of two types, a GPU may leave attention to the "
                           "CPU, which is much slower; give -ctk and -ctv the same");
}

void tm_doubt_threads(tm_warnings *warnings, const tm_engine *cpu) {
    const int64_t threads = warnings->options->threads, most = tm_most_threads(tm_main_rates(cpu));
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

static void doubt_plugin(tm_warnings *warnings, const char *isa) {
    if (tm_strcasecmp(isa, "generic") == 0)
        TM_DOUBT(warnings, "the plug-in has no kernels for this CPU, and llama.cpp's own were not "
                           "measured; profile with --ggml");
    if (tm_strcasecmp(isa, "dotprod") == 0 || tm_strcasecmp(isa, "i8mm") == 0)
        tm_warn(warnings,
                "on Arm the plug-in leaves dense weights to llama.cpp until 'tunemul tune "
                "MODEL --ggml DIR' has shown where it is faster");
}

static bool knows_batches(const tm_request *request, const tm_engine *engine, tunemul_type type) {
    return (request->generation.tokens == 0 || tm_engine_knows_batch(engine, type, false)) &&
           (request->prompt.tokens <= 1 || tm_engine_knows_batch(engine, type, true));
}

void tm_doubt_rates(tm_warnings *warnings, const tm_request *request, const tm_engine *engine,
                    int64_t first, int64_t end) {
    char weights[256] = "", batches[256] = "", caches[256] = "";
    for (int64_t index = first; index < end; index++) {
        const tm_part *part = tm_request_part(request, index);
        const double negligible = negligible_share * operations_of(part);
        for (size_t i = 0; i < part->type_count; i++) {
            const tunemul_type type = part->types[i].type;
            if (!((double)part->types[i].operations > negligible)) continue;
            if (!tm_engine_knows_weights(engine, type)) list_once(weights, sizeof weights, type);
            else if (!knows_batches(request, engine, type))
                list_once(batches, sizeof batches, type);
        }
        const tunemul_type types[] = {request->key_type, request->value_type};
        for (size_t i = 0; i < TM_COUNT(types) && request->layers[index].heads > 0; i++)
            if (!tm_engine_knows_cache(engine, types[i]))
                list_once(caches, sizeof caches, types[i]);
    }
    const char *name = tm_main_rates(engine).device->name;
    if (engine->plugin.device) doubt_plugin(warnings, engine->isa);
    if (weights[0])
        TM_DOUBT(
            warnings,
            "the profile has no rate for %s on %s, so that of a type of about the same size "
            "stands in; profile with this model, and with --ggml for a type that tunemul lacks",
            weights, name);
    if (batches[0])
        TM_DOUBT(warnings,
                 "the profile lacks the rate of %s on %s for a prompt or for generating, so the "
                 "other stands in; profile again",
                 batches, name);
    if (caches[0])
        TM_DOUBT(warnings, "the profile has no rate for attention in %s on %s, so it is a guess",
                 caches, name);
}
