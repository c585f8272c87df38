#include "model/presets.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "model/llama.h"
#include "model/mixes.h"

typedef struct preset {
    const char *name;
    tm_llama_sizes sizes;
} preset;

static const preset presets[] = {
    {"tinyllama-1.1b", {22, 2048, 5632, 32, 4, 32000}},
    {"llama-3b", {26, 3200, 8640, 32, 32, 32000}},
    {"llama-7b", {32, 4096, 11008, 32, 32, 32000}},
    {"llama-13b", {40, 5120, 13824, 40, 40, 32000}},
    {"llama-30b", {60, 6656, 17920, 52, 52, 32000}},
    {"llama-65b", {80, 8192, 22016, 64, 64, 32000}},
    {"llama3-8b", {32, 4096, 14336, 32, 8, 128256}},
    {"llama3-70b", {80, 8192, 28672, 64, 8, 128256}},
};

typedef struct part {
    const char *name;
    int64_t n, k; // `n` is 1 for a norm
    tm_role role;
} part;

enum { OUTSIDE_LAYERS = -1 };

static tunemul_status add_part(const tm_llama_sizes *sizes, tm_mix mix, int layer, part part,
                               tm_model *model) {
    tm_tensor tensor = {.type = TUNEMUL_F32, .sides = {part.k, part.n, 1, 1}, .dimensions = 1};
    if (part.n > 1) {
        tensor.type = tm_mix_type(mix, part.role, layer, sizes->layers,
                                  sizes->kv_heads < sizes->heads, part.k);
        tensor.dimensions = 2;
    }
    if (layer == OUTSIDE_LAYERS) snprintf(tensor.name, sizeof tensor.name, "%s.weight", part.name);
    else snprintf(tensor.name, sizeof tensor.name, "blk.%d.%s.weight", layer, part.name);
    return tm_model_add_tensor(model, &tensor);
}

static tunemul_status add_tensors(const tm_llama_sizes *sizes, tm_mix mix, tm_model *model) {
    const int64_t width = sizes->width, kv_width = width / sizes->heads * sizes->kv_heads;
    const part ends[] = {{"token_embd", sizes->vocabulary, width, TM_ROLE_OTHER},
                         {"output_norm", 1, width, TM_ROLE_OTHER},
                         {"output", sizes->vocabulary, width, TM_ROLE_OUTPUT}};
    const part layer_parts[] = {{"attn_norm", 1, width, TM_ROLE_OTHER},
                                {"attn_q", width, width, TM_ROLE_OTHER},
                                {"attn_k", kv_width, width, TM_ROLE_OTHER},
                                {"attn_v", kv_width, width, TM_ROLE_VALUE},
                                {"attn_output", width, width, TM_ROLE_ATTENTION_OUTPUT},
                                {"ffn_norm", 1, width, TM_ROLE_OTHER},
                                {"ffn_gate", sizes->feed_forward, width, TM_ROLE_OTHER},
                                {"ffn_up", sizes->feed_forward, width, TM_ROLE_OTHER},
                                {"ffn_down", width, sizes->feed_forward, TM_ROLE_DOWN}};
    for (size_t i = 0; i < TM_COUNT(ends); i++)
        TM_TRY(add_part(sizes, mix, OUTSIDE_LAYERS, ends[i], model));
    for (int layer = 0; layer < sizes->layers; layer++)
        for (size_t i = 0; i < TM_COUNT(layer_parts); i++)
            TM_TRY(add_part(sizes, mix, layer, layer_parts[i], model));
    return TUNEMUL_OK;
}

static tunemul_status find_preset(const char *name, size_t length, const preset **found) {
    char known[256] = "";
    for (*found = presets; *found < presets + TM_COUNT(presets); ++*found) {
        if (strlen((*found)->name) == length && tm_strncasecmp((*found)->name, name, length) == 0)
            return TUNEMUL_OK;
        tm_append_item(known, sizeof known, (*found)->name);
    }
    return TM_FAIL(TUNEMUL_INVALID, "there is no such file or preset as '%s'; the presets are %s",
                   name, known);
}

tunemul_status tm_preset_build(const char *text, tm_model *model) {
    const size_t length = strcspn(text, ":");
    const preset *preset;
    TM_TRY(find_preset(text, length, &preset));
    if (text[length] == '\0' || text[length + 1] == '\0')
        return TM_FAIL(TUNEMUL_INVALID,
                       "the preset needs a type or a mix, as in %s:q4_0 or %s:q4_k_m", preset->name,
                       preset->name);
    tm_mix mix;
    TM_TRY(tm_mix_parse(text + length + 1, &mix));
    if (json_object_set_new(model->metadata, "general.name", json_string(preset->name)) != 0)
        return TM_OUT_OF_MEMORY();
    TM_TRY(tm_llama_describe(&preset->sizes, model->metadata));
    return add_tensors(&preset->sizes, mix, model);
}
