#include "model/layers.h"

#include "base/size.h"
#include "model/architectures.h"

enum { MOST_HEADS = 1 << 12, LONGEST_HEAD = 1 << 16, LONGEST_WINDOW = 1 << 30 };

static int64_t window_of(const tm_model *model, const tm_architecture *architecture,
                         int64_t index) {
    static const char key[] = "attention.sliding_window_pattern";
    if (!architecture->has_windows) return 0;
    const int64_t pattern = tm_model_count(model, key, index, architecture->period);
    const bool slides = json_is_array(tm_model_key(model, key))
                            ? pattern != 0
                            : pattern == 0 || index % pattern < pattern - 1;
    const int64_t window =
        tm_model_count(model, "attention.sliding_window", index, architecture->window);
    return slides ? tm_min(window, LONGEST_WINDOW) : 0;
}

static int64_t head_length(const tm_model *model, int64_t index, const tm_layer *layer,
                           const char *key, const char *key_in_window) {
    const int64_t usual = tm_model_count(model, "embedding_length", index, 0) / layer->heads;
    const int64_t full = tm_model_count(model, key, index, usual);
    return tm_min(layer->window ? tm_model_count(model, key_in_window, index, full) : full,
                  LONGEST_HEAD);
}

tm_layer tm_model_layer(const tm_model *model, const tm_parts *parts, int64_t index) {
    tm_architecture architecture;
    const bool known = tm_architecture_find(model->architecture, &architecture);
    const int64_t from_end = parts->layer_count - index;
    tm_layer layer = {.runs = from_end > tm_model_count(model, "nextn_predict_layers", 0, 0)};
    const int64_t heads = tm_model_count(model, "attention.head_count", index, 0);
    const int64_t kv_heads = tm_model_count(model, "attention.head_count_kv", index, heads);
    // A hybrid model may give one head count for all layers.
    const bool attends = known || tm_part_find(&parts->layers[index], ".attn_output.weight");
    if (!layer.runs || !attends || heads == 0 || kv_heads == 0) return layer;

    layer.heads = tm_min(heads, MOST_HEADS);
    layer.kv_heads = tm_min(kv_heads, layer.heads);
    layer.window = window_of(model, &architecture, index);
    layer.chunked = layer.window && architecture.chunked;
    layer.key_length =
        head_length(model, index, &layer, "attention.key_length", "attention.key_length_swa");
    layer.value_length =
        head_length(model, index, &layer, "attention.value_length", "attention.value_length_swa");
    layer.caches_keys = from_end > tm_model_count(model, "attention.shared_kv_layers", 0, 0);
    layer.is_latent = layer.caches_keys && tm_model_key(model, "attention.key_length_mla");
    return layer;
}
