#include "model/ggjt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "model/llama.h"

// Far beyond any real vocabulary: they bound the time that a false header takes.
enum { MOST_TOKENS = 1 << 22, LONGEST_TOKEN = 1 << 16 };
enum { ALIGNMENT = 32 };

typedef struct header {
    int64_t tokens, width, heads, layers;
} header;

typedef struct renaming {
    const char *ggjt, *gguf;
} renaming;

static const renaming outer_names[] = {{"tok_embeddings.weight", "token_embd.weight"},
                                       {"norm.weight", "output_norm.weight"}};

// What follows "layers.N." and "blk.N.". Every layer has them all.
static const renaming layer_names[] = {
    {"attention_norm.weight", "attn_norm.weight"}, {"attention.wq.weight", "attn_q.weight"},
    {"attention.wk.weight", "attn_k.weight"},      {"attention.wv.weight", "attn_v.weight"},
    {"attention.wo.weight", "attn_output.weight"}, {"ffn_norm.weight", "ffn_norm.weight"},
    {"feed_forward.w1.weight", "ffn_gate.weight"}, {"feed_forward.w2.weight", "ffn_down.weight"},
    {"feed_forward.w3.weight", "ffn_up.weight"}};

static tunemul_status read_header(tm_reader *reader, header *header) {
    TM_TRY(tm_read_count(reader, 4, MOST_TOKENS, "tokens", &header->tokens));
    TM_TRY(tm_read_size(reader, 4, &header->width));
    TM_TRY(tm_read_past(reader, 4)); // what the feed-forward length is a multiple of
    TM_TRY(tm_read_size(reader, 4, &header->heads));
    TM_TRY(tm_read_count(reader, 4, TM_MAX_LAYERS, "layers", &header->layers));
    return tm_read_past(reader, 8); // the rotary length, and the type of most tensors
}

static tunemul_status skip_vocabulary(tm_reader *reader, int64_t tokens) {
    enum { SCORE_BYTES = 4 };
    for (int64_t i = 0; i < tokens; i++) {
        int64_t length;
        TM_TRY(tm_read_count(reader, 4, LONGEST_TOKEN,
                             "bytes for a token, or is not llama.cpp's GGJT", &length));
        TM_TRY(tm_read_past(reader, length + SCORE_BYTES));
    }
    return TUNEMUL_OK;
}

// Only the numbers that llama.cpp wrote to these files: later ones have changed their meaning.
static tunemul_status find_type(int64_t number, int64_t version, tm_tensor *tensor) {
    switch (number) {
    case TUNEMUL_Q4_0: tensor->type = version == 2 ? TUNEMUL_Q4_0_V2 : TUNEMUL_Q4_0; break;
    case TUNEMUL_Q4_1: tensor->type = version == 2 ? TUNEMUL_Q4_1_V2 : TUNEMUL_Q4_1; break;
    case TUNEMUL_Q8_0: tensor->type = version == 2 ? TUNEMUL_Q8_0_V2 : TUNEMUL_Q8_0; break;
    case TUNEMUL_F32:
    case TUNEMUL_F16:
    case TUNEMUL_Q5_0:
    case TUNEMUL_Q5_1:
    case TUNEMUL_Q2_K:
    case TUNEMUL_Q3_K:
    case TUNEMUL_Q4_K:
    case TUNEMUL_Q5_K:
    case TUNEMUL_Q6_K: tensor->type = (tunemul_type)number; break;
    default:
        // Without its size, the next tensor cannot be found.
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged: tensor %s has type %" PRId64 ", which GGJT version %" PRId64
                       " does not",
                       tensor->name, number, version);
    }
    return TUNEMUL_OK;
}

static void rename_tensor(char name[TM_TENSOR_NAME_BYTES]) {
    for (size_t i = 0; i < TM_COUNT(outer_names); i++)
        if (strcmp(name, outer_names[i].ggjt) == 0)
            snprintf(name, TM_TENSOR_NAME_BYTES, "%s", outer_names[i].gguf);
    if (!tm_matches("layers.[0-9]*", name)) return;
    char *rest;
    const long layer = strtol(name + strlen("layers."), &rest, 10);
    for (size_t i = 0; i < TM_COUNT(layer_names) && *rest == '.'; i++) {
        if (strcmp(rest + 1, layer_names[i].ggjt) != 0) continue;
        snprintf(name, TM_TENSOR_NAME_BYTES, "blk.%ld.%s", layer, layer_names[i].gguf);
        return;
    }
}

static tunemul_status read_tensor(tm_reader *reader, int64_t version, tm_model *model) {
    tm_tensor tensor = {.sides = {1, 1, 1, 1}};
    int64_t dimensions, length, type;
    TM_TRY(tm_read_count(reader, 4, TM_TENSOR_SIDES, "dimensions for a tensor", &dimensions));
    // A download that reserved its whole length leaves zeros where it stopped.
    if (dimensions == 0)
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged or not fully downloaded: no tensor starts at byte %" PRId64,
                       reader->position - 4);
    TM_TRY(tm_read_count(reader, 4, sizeof tensor.name - 1, "bytes for a tensor's name", &length));
    TM_TRY(tm_read_size(reader, 4, &type));
    for (int i = 0; i < dimensions; i++) TM_TRY(tm_read_size(reader, 4, &tensor.sides[i]));
    TM_TRY(tm_read_bytes(reader, tensor.name, length));
    TM_TRY(find_type(type, version, &tensor));
    tensor.dimensions = (int)dimensions;
    tensor.offset = tm_round_up(reader->position, ALIGNMENT);
    TM_TRY(tm_read_past(reader, tensor.offset - reader->position));
    TM_TRY(tm_model_add_tensor(model, &tensor));
    tm_tensor *added = &model->tensors[model->tensor_count - 1];
    rename_tensor(added->name);
    return tm_read_past_weights(reader, added->bytes);
}

static size_t count_in_layer(const tm_model *model, int64_t layer) {
    char prefix[TM_NAME_BYTES];
    snprintf(prefix, sizeof prefix, "blk.%" PRId64 ".", layer);
    size_t count = 0;
    for (size_t i = 0; i < model->tensor_count; i++)
        count += strncmp(model->tensors[i].name, prefix, strlen(prefix)) == 0;
    return count;
}

// Nothing counts the tensors, so a file cut between two shows only by its last layer. One without
// any is sound: llama.cpp wrote vocabularies that way, under the whole model's header.
static tunemul_status check_last_layer(const tm_model *model, int64_t layers) {
    if (layers == 0 || model->tensor_count == 0 ||
        count_in_layer(model, layers - 1) >= TM_COUNT(layer_names))
        return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "truncated: it ends after %zu tensors, before its %" PRId64 " layers do",
                   model->tensor_count, layers);
}

// 0 if there is no such tensor.
static int64_t rows_of(const tm_model *model, const char *name) {
    for (size_t i = 0; i < model->tensor_count; i++)
        if (strcmp(model->tensors[i].name, name) == 0) return model->tensors[i].sides[1];
    return 0;
}

// The header does not say whether heads share their keys; the size of their projection does.
static int64_t count_kv_heads(const header *header, const tm_model *model) {
    const int64_t head_length = header->heads > 0 ? header->width / header->heads : 0;
    const int64_t rows = rows_of(model, "blk.0.attn_k.weight");
    return head_length > 0 && rows >= head_length ? rows / head_length : header->heads;
}

tunemul_status tm_ggjt_read(tm_reader *reader, int64_t version, json_t *metadata, tm_model *model) {
    header header;
    TM_TRY(read_header(reader, &header));
    TM_TRY(skip_vocabulary(reader, header.tokens));
    while (reader->position < reader->size) {
        if (model->tensor_count >= TM_MOST_TENSORS)
            return TM_FAIL(TUNEMUL_DAMAGED, "damaged: it has over %d tensors", TM_MOST_TENSORS);
        TM_TRY(read_tensor(reader, version, model));
    }
    TM_TRY(check_last_layer(model, header.layers));
    const tm_llama_sizes sizes = {.layers = header.layers,
                                  .width = header.width,
                                  .feed_forward = rows_of(model, "blk.0.ffn_gate.weight"),
                                  .heads = header.heads,
                                  .kv_heads = count_kv_heads(&header, model),
                                  .vocabulary = header.tokens};
    return tm_llama_describe(&sizes, metadata);
}
