#include "model/layers.h"

#include "base/size.h"
#include "model/architectures.h"

enum { MOST_HEADS = 1 << 12, LONGEST_HEAD = 1 << 16, LONGEST_WINDOW = 1 << 30, WIDEST = 1 << 20 };
enum { MOST_PASSES = 512, LONGEST_KERNEL = 256 };
static const char pattern_key[] = "attention.sliding_window_pattern";

typedef struct reading {
    const tm_model *model;
    const tm_part *part;
    int64_t index, layers; // the second leaves out those that only draft
    tm_architecture architecture;
} reading;

static int64_t count(const reading *from, const char *key, int64_t otherwise, int64_t most) {
    return tm_min(tm_model_count(from->model, key, from->index, otherwise), most);
}

static bool holds(const reading *from, const char *role) {
    return tm_part_find(from->part, role) != NULL;
}

static bool is_listed(const reading *from, const char *key) {
    const json_t *list = tm_model_key(from->model, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_integer_value(json_array_get(list, i)) == from->index) return true;
    return false;
}

// Some models run their layers several times. Where the count of layers includes the repeats, those
// have no tensors.
static int64_t passes_of(const reading *from) {
    const int64_t stack = count(from, "hrm.layers_per_stack", 0, TM_MAX_LAYERS);
    const int64_t repeats = count(from, "metis.pass_count", 1, MOST_PASSES);
    if (from->index >= from->layers) return 0;
    if (stack > 0 && from->index >= 2 * stack) return 0;
    if (stack > 0)
        return count(from, "hrm.h_cycles", 1, MOST_PASSES) *
               (from->index < stack ? count(from, "hrm.l_cycles", 1, MOST_PASSES) : 1);
    if (repeats > 1) return from->index < from->layers / repeats ? repeats : 0;
    const bool is_in_loop = from->index >= count(from, "loop.start", 0, TM_MAX_LAYERS) &&
                            from->index < count(from, "loop.end", 0, TM_MAX_LAYERS);
    return tm_max(1, count(from, is_in_loop ? "loop.count" : "num_loops", 1, MOST_PASSES));
}

static int64_t window_of(const reading *from) {
    const tm_architecture *known = &from->architecture;
    const json_t *stated = tm_model_key(from->model, pattern_key);
    if (known->windows == TM_WINDOWS_IGNORED || (known->windows == TM_WINDOWS_AS_STATED && !stated))
        return 0;
    const int64_t period = count(from, pattern_key, known->period, INT32_MAX);
    const int64_t full = known->windows == TM_FULL_THEN_WINDOWS ? 0 : period - 1;
    const bool slides =
        json_is_array(stated) ? period != 0 : period == 0 || from->index % period != full;
    const int64_t window = count(from, "attention.sliding_window", known->window, LONGEST_WINDOW);
    return !slides ? 0 : known->fixes_window && window > 0 ? known->window : window;
}

bool tm_model_hides_windows(const tm_model *model) {
    return tm_model_count(model, "attention.sliding_window", 0, 0) > 0 &&
           !tm_model_key(model, pattern_key) &&
           tm_architecture_of(model->architecture, model->layers).windows == TM_WINDOWS_AS_STATED;
}

static int64_t head_length(const reading *from, const tm_layer *layer, const char *key,
                           const char *key_in_window) {
    const int64_t usual = count(from, "embedding_length", 0, WIDEST) / layer->heads;
    const int64_t full = count(from, key, usual, LONGEST_HEAD);
    return layer->window ? count(from, key_in_window, full, LONGEST_HEAD) : full;
}

static bool has_own_cache(const reading *from) {
    const tm_architecture *known = &from->architecture;
    const int64_t shared = count(from, "attention.shared_kv_layers", 0, TM_MAX_LAYERS);
    return from->index < (known->caching_layers ? known->caching_layers : from->layers - shared) &&
           count(from, "attention.kv_source_map", from->index, INT32_MAX) == from->index;
}

// DeepSeek-V4 keeps a window for each sequence, and beyond it a row for every few tokens. The
// tokens that do not yet fill a row are its state.
static void read_compression(const reading *from, tm_layer *layer) {
    enum {
        OVERLAPPING = 4
    }; // rows of this ratio see the tokens of the row before, and are indexed
    const int64_t ratio = count(from, "attention.compress_ratios", 0, LONGEST_HEAD);
    const int64_t index = count(from, "attention.indexer.key_length", 0, LONGEST_HEAD);
    const bool is_shared = tm_model_key(from->model, "attention.kv_source_layers") != NULL;
    layer->is_latent = true;
    layer->has_own_slots = true;
    if (ratio == 0 || (is_shared && !is_listed(from, "attention.kv_source_layers"))) return;
    const bool overlaps = !is_shared && ratio == OVERLAPPING;
    layer->compression = ratio;
    layer->compressed_length = layer->key_length + (is_shared || overlaps ? index : 0);
    layer->recurrent.state =
        2 * ratio * (overlaps ? 4 * layer->compressed_length : layer->key_length);
}

static void read_index(const reading *from, tm_layer *layer) {
    static const char key[] = "attention.indexer.types";
    const int64_t least_context = from->architecture.shares_indexers_from;
    const bool is_usually_shared = least_context > 0 &&
                                   count(from, "context_length", 0, INT64_MAX) >= least_context &&
                                   from->index > 2 && from->index % 4 != 2;
    const bool borrows = json_is_array(tm_model_key(from->model, key))
                             ? !count(from, key, 1, 1)
                             : is_usually_shared && !tm_model_key(from->model, key);
    if (!holds(from, "indexer.*") || borrows) return;
    // A pooled index keeps the pooled key, and the gate if it has one, beside each token's own.
    const bool is_pooled = count(from, "attention.indexer.kpool", 0, 1) ||
                           count(from, "attention.compress_ratios", 0, 1);
    const int64_t rows = !is_pooled ? 1 : holds(from, "indexer_compressor_gate*") ? 3 : 2;
    layer->index_keys = rows * count(from, "attention.indexer.key_length", 0, LONGEST_HEAD);
    layer->index_values = layer->is_latent || is_pooled ? 0 : layer->value_length;
}

static void read_attention(const reading *from, tm_layer *layer) {
    const int64_t heads = count(from, "attention.head_count", 0, MOST_HEADS);
    const int64_t kv_heads = count(from, "attention.head_count_kv", heads, heads);
    if (kv_heads == 0) return;
    layer->heads = heads;
    layer->kv_heads = kv_heads;
    layer->window = window_of(from);
    layer->is_chunked = layer->window && from->architecture.chunked;
    layer->key_length =
        head_length(from, layer, "attention.key_length", "attention.key_length_swa");
    layer->value_length =
        head_length(from, layer, "attention.value_length", "attention.value_length_swa");
    layer->reads_other_cache = !has_own_cache(from);
    layer->caches_keys = !layer->reads_other_cache && !from->architecture.has_no_cache;
    layer->sees_batch_only =
        from->architecture.has_no_cache || from->architecture.leaves_cache_unused;
    layer->is_latent = count(from, "attention.key_length_mla", 0, 1) > 0;
    if (holds(from, "attn_kv.weight")) read_compression(from, layer);
    else read_index(from, layer);
}

static tm_recurrent with_state(tm_recurrent layer, int64_t kernel) {
    layer.history += tm_max(kernel - 1, 0) * layer.channels;
    layer.state += layer.heads * layer.rows * layer.length;
    return layer;
}

// Mamba and the delta net have the same keys. Only the second has tensors for its beta.
static tm_recurrent read_state_space(const reading *from) {
    const int64_t kernel = count(from, "ssm.conv_kernel", 4, LONGEST_KERNEL);
    const int64_t head = count(from, "kda.head_dim", 0, LONGEST_HEAD);
    if (head > 0) {
        const int64_t heads = tm_min(
            MOST_HEADS, tm_max(tm_model_count(from->model, "attention.head_count", 0, 0), 1));
        return with_state(
            (tm_recurrent){TM_DELTA_NET, heads, heads, head, head, .channels = 3 * heads * head},
            kernel);
    }
    const int64_t inner = count(from, "ssm.inner_size", 0, WIDEST);
    const int64_t length = count(from, "ssm.state_size", 0, LONGEST_HEAD);
    const int64_t groups = count(from, "ssm.group_count", 0, MOST_HEADS);
    const bool is_first_mamba = holds(from, "ssm_x.weight");
    const int64_t stated = count(from, "ssm.time_step_rank", 1, WIDEST);
    const int64_t heads = is_first_mamba || stated == 0 || inner % stated ? inner : stated;
    const bool has_beta = holds(from, "ssm_b[ae]*");
    tm_recurrent layer = {is_first_mamba ? TM_OTHER_RECURRENCE
                          : has_beta     ? TM_DELTA_NET
                                         : TM_SCAN,
                          heads,
                          tm_max(groups, 1),
                          heads ? inner / heads : 0,
                          length,
                          .channels = inner + 2 * groups * length};
    if (is_listed(from, "ple.layers")) // a dilated convolution of its embeddings' streams
        layer.state = tm_max(count(from, "ple.conv_kernel", 1, LONGEST_KERNEL) - 1, 0) *
                      count(from, "ple.ngram_size", 0, LONGEST_KERNEL) *
                      count(from, "hyper_connection.count", 0, LONGEST_KERNEL) *
                      count(from, "embedding_length", 0, WIDEST);
    return with_state(layer, kernel);
}

static tm_recurrent read_recurrent(const reading *from, const tm_layer *layer) {
    const int64_t width = count(from, "embedding_length", 0, WIDEST);
    const int64_t remembered = count(from, "shortconv.l_cache", 0, LONGEST_KERNEL);
    const int64_t keys = layer->kv_heads * layer->key_length;
    const int64_t head = count(from, "wkv.head_size", 0, LONGEST_HEAD);
    if (head > 0)
        return with_state(
            (tm_recurrent){TM_OTHER_RECURRENCE, width / head, width / head, head, head,
                           .history = count(from, "token_shift_count", 2, LONGEST_KERNEL) * width},
            0);
    if (holds(from, "shortconv.*") || holds(from, "attn_k_conv.*"))
        return with_state((tm_recurrent){TM_SHORT_CONVOLUTION,
                                         .channels = layer->heads ? 2 * (keys + width) : width},
                          remembered);
    if (holds(from, "cca_*")) // two convolutions of queries and keys, and the last token's values
        return with_state((tm_recurrent){TM_SHORT_CONVOLUTION,
                                         .channels = 2 * (layer->heads * layer->key_length + keys),
                                         .state = layer->kv_heads * layer->value_length / 2},
                          count(from, "ssm.conv_kernel", 0, LONGEST_KERNEL));
    return holds(from, "ssm_*") ? read_state_space(from) : layer->recurrent;
}

tm_layer tm_model_layer(const tm_model *model, const tm_parts *parts, int64_t index) {
    reading from = {model, &parts->layers[index], index,
                    parts->layer_count - tm_model_count(model, "nextn_predict_layers", 0, 0),
                    .architecture = tm_architecture_of(model->architecture, model->layers)};
    tm_layer layer = {.passes = passes_of(&from)};
    if (layer.passes == 0) return layer;
    // Kimi's delta net names its projections as attention does.
    if (holds(&from, "attn_output*") && !holds(&from, "ssm_conv1d_q*"))
        read_attention(&from, &layer);
    if (layer.heads > 0 && holds(&from, "attn_norm_2*") && holds(&from, "attn_gate.*")) // linear
        return (tm_layer){
            layer.passes,
            .recurrent = with_state((tm_recurrent){TM_OTHER_RECURRENCE, layer.heads, layer.heads,
                                                   layer.key_length, .length = layer.key_length},
                                    0)};
    layer.recurrent = read_recurrent(&from, &layer);
    return layer;
}

tm_layer tm_expanded_layer(const tm_part *part, const tm_layer *layer) {
    const tm_weight *keys = tm_part_find(part, "attn_k_b.weight");
    const tm_weight *values = tm_part_find(part, "attn_v_b.weight");
    tm_layer expanded = *layer;
    if (!keys || !values || !layer->is_latent) return expanded;
    const int64_t rotated = tm_max(0, layer->key_length - layer->value_length);
    expanded.kv_heads = layer->heads;
    expanded.key_length = tm_min(keys->tensor->sides[0], LONGEST_HEAD) + rotated;
    expanded.value_length = tm_min(values->tensor->sides[1], LONGEST_HEAD);
    return expanded;
}
